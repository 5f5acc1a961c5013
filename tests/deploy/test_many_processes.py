"""Two `ingest` processes and one `control`, in Denver, on a ClickHouse in Auckland."""

import random
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from types import SimpleNamespace

import grpc
import pytest

from benchmarks.load import grpc_sender
from tests.collector.test_deriving_calls import SEQUENCE, random_run
from tests.support.cli import tierwatch
from tests.support.clickhouse import new_database
from tests.support.server import Server, eventually, status_of
from tests.support.spans import bash_span, export, model_span
from tierwatch_collector.store.database import Database

POLICY = f"""{SEQUENCE}
budgets:
  - {{name: run-tokens, measure: tokens, per: run, limit: 1000}}
"""
# What depends on when a server saw something, and not on what it saw.
INCIDENTAL = {"id", "received_at", "opened_at", "updated_at", "links"}


@pytest.fixture(scope="module")
def fleet(front, tmp_path_factory):
    url = new_database(front.url)
    with ExitStack() as cleanup:

        def launch(role):
            environment = {"TIERWATCH_CLICKHOUSE": url, "TZ": "America/Denver"}
            folder = tmp_path_factory.mktemp(role)
            process = Server(folder, POLICY, ["--role", role], environment=environment).launch()
            cleanup.callback(process.kill)
            return process

        # All at once on an empty database, as a supervisor would.
        *ingests, control = launched = [launch(role) for role in ("ingest", "ingest", "control")]
        for process in launched:
            process.wait_until_ready()
        yield SimpleNamespace(url=url, ingests=ingests, control=control, launch=launch)


def lasting(items):
    kept = [sorted((k, v) for k, v in item.items() if k not in INCIDENTAL) for item in items]
    return [dict(item) for item in sorted(kept, key=repr)]


def test_calls_and_alerts_are_those_of_one_process(fleet, policed, agent):
    alone, rng, spans = policed(POLICY), random.Random(1), []
    for number in range(6):
        made, _ = random_run(rng, agent, f"{agent}-{number}")
        risky = ["wrangler deploy", "npm publish", "aws iam create-access-key", "git commit"]
        spans += made + [bash_span(command, parent=made[0]) for command in rng.sample(risky, 3)]
    alone.send(*spans)

    spans += rng.sample(spans, 30)
    rng.shuffle(spans)

    def send(start):
        fleet.ingests[start % 2].send(*spans[start : start + 21])
        fleet.control.get("/api/v1/alerts", limit=1)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(send, range(0, len(spans), 21)))
    alone.wait_for_rules()
    fleet.control.wait_for_rules()

    alerts = alone.alerts(agent=agent)
    rules = {"unapproved_t4", "t5_attempt", "sequence_violation", "budget_overrun"}
    assert {alert["rule"] for alert in alerts} >= rules
    assert lasting(fleet.control.calls(agent=agent)) == lasting(alone.calls(agent=agent))
    totals = alone.summary(agent=agent)
    assert fleet.control.summary(agent=agent) == totals | {"cost": pytest.approx(totals["cost"])}
    assert lasting(fleet.control.alerts(agent=agent)) == lasting(alerts)


def test_an_insert_that_lands_after_later_ones_is_not_missed(fleet, front, agent):
    ingest, control = fleet.ingests[0], fleet.control
    front.delay_next_spans()
    assert status_of(ingest.send, bash_span("aws iam create-access-key", agent=agent)) == 503
    ingest.send(bash_span("ls", agent=agent))
    assert control.summary(agent=agent)["calls"] == 1

    front.commit_delayed()
    assert [alert["rule"] for alert in control.alerts(agent=agent)] == ["t5_attempt"]


def test_the_gate_counts_tokens_that_another_process_has_just_taken_in(fleet, agent, run):
    def decision():
        ids = {"trace_id": secrets.token_hex(16), "span_id": secrets.token_hex(8)}
        call = {"tool_name": "bash", "arguments": {"command": "ls"}}
        request = ids | call | {"agent": agent, "agent_run_id": run}
        return fleet.control.post("/api/v1/gate/check", request)["decision"]

    assert decision() == "allow"
    fleet.ingests[1].send(model_span(1001, agent=agent, run=run))
    assert decision() == "deny"


def test_no_time_zone_moves_a_call_or_its_month(fleet, agent):
    times = [datetime(2026, 1, 31, 23, 45, tzinfo=UTC), datetime(2026, 2, 1, 0, 15, tzinfo=UTC)]
    fleet.ingests[0].send(*(bash_span("git commit", agent=agent, at=time) for time in times))
    control = fleet.control
    with closing(Database.remote(fleet.url)) as database:
        assert database.row("SELECT serverTimezone() AS zone") == {"zone": "Pacific/Auckland"}

    assert [datetime.fromisoformat(call["time"]) for call in control.calls(agent=agent)] == times
    for bound in ("since", "until"):
        assert control.summary(agent=agent, **{bound: "2026-02-01T00:00:00Z"})["calls"] == 1
    for month in ("2026-01", "2026-02"):
        assert control.get(f"/api/v1/reviews/{month}")["by_tier"]["T3"] == 1


def test_a_second_control_is_refused_and_the_first_goes_on(fleet, agent, run):
    second = fleet.launch("control")
    assert second.process.wait(90) == 1
    assert "already controls the database" in second.log_file.read_text()
    assert fleet.control.grant(agent, run, "bash", {"command": "npm publish"})


def test_without_clickhouse_exports_are_to_be_retried_and_all_recovers_by_itself(
    fleet, front, agent
):
    ingest, control = fleet.ingests[0], fleet.control
    span = bash_span("aws iam create-access-key", agent=agent)
    front.kill()
    try:
        assert status_of(ingest.send, span) == 503
        assert status_of(ingest.get, "/readyz") == status_of(control.summary) == 503
        with pytest.raises(grpc.RpcError) as caught:
            grpc_sender(f"127.0.0.1:{ingest.grpc_port}")(export(span).SerializeToString())
        assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
    finally:
        front.start()

    eventually(lambda: status_of(ingest.send, span) == status_of(control.alerts) == 200)
    assert [alert["rule"] for alert in control.alerts(agent=agent)] == ["t5_attempt"]
    assert tierwatch("verify", "--url", control.url).status == 0
    assert "made-up" not in ingest.log_file.read_text() + control.log_file.read_text()


def test_a_control_that_was_replaced_stops_and_the_next_misses_nothing(fleet, agent):
    with closing(Database.remote(fleet.url)) as database:
        # As a rival leaves it, having come and gone while this process was frozen.
        database.execute(
            "INSERT INTO leases (term, holder) SELECT max(term) + 1, 'rival' FROM leases"
        )
    assert fleet.control.process.wait(60) == 1
    assert "has taken control" in fleet.control.log_file.read_text()

    fleet.ingests[1].send(bash_span("wrangler deploy", agent=agent))
    fleet.control.start()
    assert [alert["rule"] for alert in fleet.control.alerts(agent=agent)] == ["unapproved_t4"]
