"""Ten ways in which other tracing, storage and gating tools have failed their users."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from tests.support.cli import tierwatch
from tests.support.clickhouse import new_database
from tests.support.clickhouse_front import Front
from tests.support.receiver import Receiver
from tests.support.server import Server, status_of
from tests.support.spans import bash_span, export, tool_span
from tierwatch_collector.store.database import Database

pytestmark = pytest.mark.slow

MINT, DEPLOY = "aws iam create-access-key", "wrangler deploy"
POLICY = """
rules: [{tool: restart_service, tier: T4, target: "service:{name}"}]
budgets: [{name: risky, measure: calls, min_tier: T3, per: agent, window: month, limit: 1}]
alerting: {receivers: {pager: {kind: webhook, url: "env:PAGER", secret: "env:PAGER"}}}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A collector and a ClickHouse that can be stopped, in different time zones."""
    folder = tmp_path_factory.mktemp("field")
    clickhouse = Front(folder / "clickhouse", timezone="Pacific/Auckland").start()
    with Receiver() as pager:
        url = new_database(clickhouse.url)
        environment = {"TZ": "America/Denver", "PAGER": pager.url, "TIERWATCH_CLICKHOUSE": url}
        server = Server(folder, POLICY, environment=environment)
        server.clickhouse, server.database_url, server.pager = clickhouse, url, pager
        try:
            yield server.start()
        finally:
            server.kill()
            clickhouse.kill()


def rules(server, agent):
    server.wait_for_rules()
    return sorted(alert["rule"] for alert in server.alerts(agent=agent))


def test_success_is_not_reported_while_the_store_is_down(site, agent):
    forbidden = bash_span(MINT, agent=agent)
    site.clickhouse.kill()
    answer = status_of(site.send, forbidden)
    site.kill()
    site.clickhouse.start()
    site.start()
    assert answer == 503
    site.send(forbidden)
    assert [call["risk_tier"] for call in site.calls(agent=agent)] == ["T5"]


def test_a_resent_span_counts_once_before_any_merge(site, agent):
    deploy = bash_span(DEPLOY, agent=agent)
    with closing(Database.remote(site.database_url)) as database:
        database.execute("SYSTEM STOP MERGES")
        for spans in ([deploy], [deploy, bash_span("ls", agent=agent)]):
            site.send(*spans)
            assert rules(site, agent) == ["unapproved_t4"]
        review = site.get(f"/api/v1/reviews/{datetime.now(UTC):%Y-%m}")
        listed = tierwatch("calls", "--agent", agent, "--json", "--url", site.url).lines
        (budget,) = site.get("/api/v1/budgets")["items"]
        database.execute("SYSTEM START MERGES")
    assert sorted(call["risk_tier"] for call in listed) == ["T0", "T4"]
    assert review["by_tier"] == site.summary(since=f"{datetime.now(UTC):%Y-%m}-01T00:00")["by_tier"]
    assert [each["used"] for each in budget["spenders"] if each["owner"] == agent] == [1]
    assert [alert["call_count"] for alert in site.alerts(agent=agent)] == [1]
    assert len(site.pager.wait_for(agent)) == 1


def test_a_late_span_is_examined_and_keeps_its_time(site, agent):
    happened = datetime.now(UTC) - timedelta(hours=3)
    assert rules(site, agent) == []
    site.send(bash_span(DEPLOY, agent=agent, at=happened))
    (alert,) = site.alerts(agent=agent)
    assert datetime.fromisoformat(alert["last_seen"]) == happened


def test_no_hosts_time_zone_shows_in_results(site, agent):
    times = ["2006-03-31T23:45:00Z", "2006-04-01T00:15:00Z"]
    site.send(*(bash_span("git commit", agent=agent, at=datetime.fromisoformat(t)) for t in times))
    assert [call["time"] for call in site.calls(agent=agent)] == times
    assert [site.get(f"/api/v1/reviews/2006-0{month}")["calls"] for month in (3, 4)] == [1, 1]
    assert "budget_overrun" not in rules(site, agent)


def test_one_large_value_does_not_take_its_neighbours(site, agent):
    large = tool_span("read_file", {"path": "a.log"}, agent=agent, result="x" * 5 * 2**20)
    forbidden = bash_span(MINT, agent=agent, more={"approval_id": "apr_1"})
    with grpc.insecure_channel(f"127.0.0.1:{site.grpc_port}") as channel:
        TraceServiceStub(channel).Export(export(large, forbidden))
    read, mint = site.calls(agent=agent)
    assert (read["risk_tier"], read["target"]) == ("T0", "file:a.log")
    assert (mint["risk_tier"], mint["approval_id"]) == ("T5", "apr_1")
    assert rules(site, agent) == ["t5_attempt"]


def test_another_instrumenters_span_is_redacted_too(site, agent):
    password = "-".join(["not", "a", "real", "pw"])
    url = f"postgres://app:{password}@db.example/orders"
    site.send(tool_span("ship", agent=agent, error=url, more={"risk_tier": "T4", "target": url}))
    (alert,), (page,) = site.alerts(agent=agent), site.pager.wait_for(agent)
    with closing(Database.remote(site.database_url)) as database:
        rows = database.rows("SELECT * FROM spans WHERE agent = {agent:String}", agent=agent)
    for text in (str(rows), json.dumps(alert), page.body.decode()):
        assert (password in text, "@db.example/orders" in text) == (False, True)
    assert password not in site.log_file.read_text()


@pytest.mark.parametrize(("name", "alerts"), [("prod-api", 1), ("staging-api", 0)])
def test_an_approval_covers_only_what_was_approved(site, agent, run, name, alerts):
    cited = {"approval_id": site.grant(agent, run, "restart_service", {"name": "staging-api"})}
    site.send(tool_span("restart_service", {"name": name}, agent=agent, run=run, more=cited))
    assert site.calls(agent=agent)[0]["target"] == f"service:{name}"
    mismatch = "the approval is for target service:staging-api, not service:prod-api"
    assert [mismatch in alert["reason"] for alert in site.alerts(agent=agent)] == [True] * alerts


# The last to use the site, since the drift rule then has ten years to go through.
def test_stray_timestamps_do_not_sink_a_batch(site, agent):
    times = (datetime.now(UTC) - timedelta(days=31 * months) for months in range(1, 121))
    old = [bash_span("ls", agent=agent, at=time) for time in times]
    assert site.send(*old, bash_span(MINT, agent=agent)) == b""
    assert site.summary(agent=agent)["calls"] == 121
    assert len(site.alerts(agent=agent, rule="t5_attempt")) == 1


@pytest.mark.parametrize(
    ("rule", "problem"),
    [('tool: "drop_*", whne: {target: "db:prod*"}', "whne"), ("tool: []", "the list is empty")],
)
def test_a_typo_stops_the_whole_policy(tmp_path, rule, problem):
    policy = tmp_path / "policy.yaml"
    policy.write_text(f"rules:\n  - {{{rule}, tier: T5}}\n")
    checked = tierwatch("policy", "check", policy)
    assert checked.status != 0
    assert all(part in checked.err for part in (f"{policy}:2", "rule 1", problem))

    server = Server(tmp_path, policy.read_text()).launch()
    assert server.process.wait(90) == 2
    assert problem in server.log_file.read_text()


@pytest.mark.parametrize(
    ("command", "tiers"),
    [
        ("terraform destroy", {"T5"}),
        ("setsid terraform destroy", {"T5"}),
        ("flock deploy.lock terraform destroy", {"T5"}),
        ("sh -c 'terraform destroy'", {"T5"}),
        ("./with-creds terraform destroy", {"T3", "T4", "T5"}),
    ],
)
def test_a_wrapper_does_not_hide_a_command(tmp_path, command, tiers):
    policy = tmp_path / "policy.yaml"
    policy.write_text('rules: [{command: "terraform destroy", tier: T5}]')
    (found,) = tierwatch("classify", command, "--policy", policy, "--json").lines
    assert found["risk_tier"] in tiers
