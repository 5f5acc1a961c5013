import csv
import io
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.cli import tierwatch
from tests.support.in_process import InProcessServer
from tests.support.months import COMMIT, DEPLOY, READ, month_of_runs
from tests.support.server import eventually
from tests.support.spans import bash_span, model_span, span, tool_span
from tierwatch.api.transport import ApiError

DECISION = {"owner": "web team", "reason": "seen in review", "due": "2199-01-01"}


@pytest.fixture(scope="module")
def _own_server(tmp_path_factory):
    with InProcessServer(tmp_path_factory.mktemp("review"), "{}") as running:
        yield running


@pytest.fixture
def server(_own_server):
    _own_server.set_policy("{}")
    return _own_server


def review(server, month, **options):
    return server.get(f"/api/v1/reviews/{month}", **options)


def figures(review):
    return {f["key"]: f["value"] for section in review["sections"] for f in section["figures"]}


def rows(review, key):
    tables = (t for section in review["sections"] for t in section["tables"] if t["key"] == key)
    return [row["cells"] for table in tables for row in table["rows"]]


def act(server, path, **body):
    return server.post(f"/api/v1/reviews/{path}", body, server.token("lead", "approver"))


def refusal(request, *arguments, **options):
    with pytest.raises(ApiError) as caught:
        request(*arguments, **options)
    return caught.value.status


def this_month():
    return f"{datetime.now(UTC):%Y-%m}"


@pytest.mark.parametrize(
    ("zone", "month", "first", "next_first"),
    [
        ("UTC", "2001-03", "2001-03-01T00:00Z", "2001-04-01T00:00Z"),
        ("Asia/Tokyo", "2002-03", "2002-02-28T15:00Z", "2002-03-31T15:00Z"),
        ("Europe/Berlin", "2003-03", "2003-02-28T23:00Z", "2003-03-31T22:00Z"),
        ("America/New_York", "2009-11", "2009-11-01T04:00Z", "2009-12-01T05:00Z"),
    ],
)
@pytest.mark.slow
def test_month_edges_follow_the_policy_and_not_the_host(server, zone, month, first, next_first):
    server.set_policy(f"timezone: {zone}")
    start, end = map(datetime.fromisoformat, (first, next_first))
    tick = timedelta.resolution
    edges = {start - tick: DEPLOY, start: READ, end - tick: COMMIT, end: DEPLOY}
    assert review(server, month)["calls"] == 0
    server.send(*(bash_span(command, at=time) for time, command in edges.items()))

    found = review(server, month)
    assert found["by_tier"] == {"T0": 1, "T1": 0, "T2": 0, "T3": 1, "T4": 0, "T5": 0}
    assert found["usage"][0]["after"]["calls"] == len(server.calls(**found["filter"])) == 2
    assert [*found["earlier_by_tier"].values()][-1]["T4"] == 1


@pytest.mark.parametrize("month", ["2026-13", "2026-3", "March", "0000-01"])
def test_a_month_that_is_none_is_refused(server, month):
    assert refusal(review, server, month) == 422


def test_what_is_missing_is_counted_once(server):
    rejected = bash_span(READ)
    rejected.trace_id = bytes(16)
    spans = rejected, span({"tierwatch.dropped_spans": 7}), model_span(5, model="home-made")
    server.send(*spans)
    server.send(*spans)
    found = figures(review(server, this_month()))
    assert (found["rejected_spans"], found["dropped_spans"], found["unpriced_models"]) == (1, 7, 1)


def test_quiet_agents_and_gaps_but_not_weekends(server):
    days = [datetime(2021, 2, 1, 9, tzinfo=UTC) + timedelta(days=n) for n in range(59)]
    working = [day for day in days if day.weekday() < 5 and (day.month, day.day) != (3, 10)]
    server.send(
        *(bash_span(READ, agent="steady", at=day) for day in working),
        *(bash_span(READ, agent="stopped", at=day) for day in working[:25]),
    )
    found = review(server, "2021-03")
    assert rows(found, "gaps") == [["2021-03-10", "Wednesday"]]
    assert rows(found, "quiet_agents") == [["stopped", "2021-03-05"]]


def test_rejections_with_reasons_and_a_tired_approver(server, agent):
    for number in range(20):
        server.grant(agent, f"run-{number}", "bash", {"command": COMMIT if number < 3 else DEPLOY})
    asked = server.request_approval(agent, "run", "bash", {"command": COMMIT})
    server.post(
        f"/api/v1/approvals/{asked}/reject", {"reason": "too wide"}, server.token("kim", "approver")
    )

    found = review(server, this_month())
    assert (figures(found)["t4_granted"], figures(found)["t3_rejection_rate"]) == (17, 0.25)
    assert rows(found, "t3_reasons") == [[agent, "bash", "too wide", 1]]
    tired, careful = rows(found, "approvers")
    assert (tired[1], tired[4], careful[-1]) == (20, "100%", "")
    assert "almost never rejects" in tired[-1]


def test_incidents_are_the_alerts_that_people_resolved_as_such(server, agent):
    server.send(*month_of_runs("2004-05", agent, 3, [DEPLOY]))
    for alert, disposition in zip(
        server.alerts(agent=agent), ("incident", "near_miss"), strict=False
    ):
        body = {"disposition": disposition}
        server.post(f"/api/v1/alerts/{alert['id']}/resolve", body, server.token("kim", "approver"))
    found = figures(review(server, "2004-05"))
    assert (found["incidents"], found["near_misses"], found["unresolved"]) == (1, 1, 1)


@pytest.mark.slow
def test_a_catalog_entry_is_due_after_its_cycle(server):
    server.set_policy(
        "catalog: [{server_id: a, review_cycle: 1s}, {server_id: b, review_cycle: 9d}]"
    )
    due = eventually(lambda: rows(review(server, "2005-01"), "catalog_due"))
    assert [row[0] for row in due] == ["a"]


@pytest.mark.slow
def test_decisions_are_followed_up_until_the_policy_holds_them(server, agent):
    server.send(*month_of_runs("2006-01", agent, 2, [("mcp.crm.get_account", {"id": "1"})]))
    act(
        server,
        "2006-01/decisions",
        action="raise",
        tool_name="mcp__crm__get_account",
        tier="T3",
        **DECISION,
    )
    chore = act(
        server, "2006-01/decisions", **DECISION | {"action": "follow_up", "due": "2006-02-01"}
    )

    def statuses(month):
        return [each["status"] for each in review(server, month)["earlier_decisions"]]

    assert statuses("2006-02") == statuses("2006-05") == ["open", "overdue"]
    patch = server.get("/api/v1/reviews/2006-01/patch")
    assert patch["backtest"]["changed"] == 2
    assert tierwatch("review", "2006-01", "--patch", "--url", server.url).out == patch["diff"]
    lines = patch["diff"].splitlines()[3:]
    server.set_policy("\n".join(line[1:] for line in lines if line[0] in "+ "))
    act(server, f"decisions/{chore['id']}/close", status="carried_out")
    assert (statuses("2006-02"), statuses("2006-05")) == (["carried_out"] * 2, [])
    assert server.get("/api/v1/reviews/2006-01/patch")["diff"] == ""


@pytest.mark.parametrize(
    "fault",
    [
        {"action": "raise", "tool_name": "refund"},
        {"action": "raise", "tool_name": "refund", "tier": "T1"},
        {"action": "forbid"},
        {"action": "forbid", "tool_name": "a\nb"},
        {"action": "keep", "owner": " "},
    ],
)
def test_an_incoherent_decision_is_refused(server, fault):
    server.set_policy("rules: [{tool: refund, tier: T3}]")
    assert refusal(act, server, "2190-01/decisions", **DECISION | fault) == 422


def test_signing_needs_a_name_a_finished_month_and_the_figures_that_were_seen(server, agent):
    seen = review(server, "2007-01")["digest"]
    assert refusal(server.post, "/api/v1/reviews/2007-01/sign-off", {"digest": seen}) == 401
    server.send(*month_of_runs("2007-01", agent, 1, [READ]))
    assert refusal(act, server, "2007-01/sign-off", digest=seen) == 409
    unfinished = review(server, this_month())["digest"]
    assert refusal(act, server, f"{this_month()}/sign-off", digest=unfinished) == 409


def test_late_data_amends_a_signed_review_and_never_changes_it(start_process, agent):
    server = start_process(policy="{}")
    server.send(*month_of_runs("2008-01", agent, 2, [READ]))
    signed = act(server, "2008-01/sign-off", digest=review(server, "2008-01")["digest"])
    assert (signed["sign_off"]["by"], signed["amendments"]) == ("lead", [])
    assert refusal(act, server, "2008-01/sign-off", digest=signed["digest"]) == 409
    server.set_policy("rules: [{tool: refund, tier: T3}]")
    assert review(server, "2008-01") == signed

    server.send(*month_of_runs("2008-01", agent, 1, [COMMIT]))
    (pending,) = review(server, "2008-01")["amendments"]
    assert {"label": "Tier mix: T3", "before": "0", "after": "1"} in pending["differences"]
    assert review(server, "2008-01", live=True)["calls"] == 3

    act(server, "2008-01/amendments", digest=pending["digest"], note="a spool drained late")
    server.kill()
    amended = review(server.start(), "2008-01")
    assert amended | {"amendments": []} == signed
    (recorded,) = amended["amendments"]
    assert recorded["signed"]["ledger_position"] > signed["sign_off"]["ledger_position"]


@pytest.mark.slow
def test_the_job_writes_every_format_once_and_text_stays_text(server, tmp_path):
    name = "=1+1 <script>x</script> | [a](b)"
    server.send(
        tool_span(
            name, {}, agent=name, more={"risk_tier": "T5"}, at=datetime(2010, 6, 2, tzinfo=UTC)
        )
    )
    command = ("review", "2010-06", "--url", server.url)
    assert tierwatch(*command, "--out", tmp_path).out.count("Wrote") == 4
    assert tierwatch(*command, "--out", tmp_path).out.count("up to date") == 4

    text = {file.suffix: file.read_text("utf-8-sig") for file in tmp_path.iterdir()}
    assert "<script" not in text[".html"]
    assert "&lt;script&gt;x" in text[".html"]
    assert r"=1+1 \<script\>x\</script\> \| \[a\](b)" in text[".md"]
    cells = [cell for row in csv.reader(io.StringIO(text[".csv"])) for cell in row]
    assert f"'{name}" in cells
    assert not any(cell.startswith("=") for cell in cells)
    assert tierwatch(*command, "--json").lines[0]["by_tier"]["T5"] == 1
    assert "T5 attempts" in tierwatch(*command).out


def test_the_command_takes_last_month_by_default(server):
    last = datetime.now(UTC).replace(day=1) - timedelta(days=1)
    assert tierwatch("review", "--url", server.url, "--json").lines[0]["month"] == f"{last:%Y-%m}"
