from datetime import UTC, datetime, timedelta

import pytest

from tests.support.months import DEPLOY, READ, month_of_runs
from tests.support.spans import bash_span, model_span, span
from tests.support.store import Store, contents, empty, new_database
from tierwatch.api.gate import GateRequest
from tierwatch.api.reviews import Signature
from tierwatch_alerts.drift.months import Month
from tierwatch_alerts.engine.rule import Rule
from tierwatch_alerts.review.decisions import DecisionStore
from tierwatch_alerts.rules import tier_drift, unapproved_t4
from tierwatch_cli.server.wiring import build_engine, build_reviews
from tierwatch_collector.audit.ledger import Entry
from tierwatch_collector.common import clock
from tierwatch_collector.store.database import StoreUnavailable

NEVER_EXPIRE = {"token_uses", "ledger", "migrations", "leases"}


@pytest.fixture(scope="module")
def _opened():
    with new_database() as database:
        yield database


@pytest.fixture
def database(_opened):
    empty(_opened)
    return _opened


@pytest.fixture
def today(monkeypatch):
    """`today("2024-01-15")` sets the server's clock, which then runs on."""

    def set_clock(day):
        shift = datetime.fromisoformat(day).replace(tzinfo=UTC) - datetime.now(UTC)

        class Shifted(datetime):
            @classmethod
            def now(cls, zone):
                return datetime.now(zone) + shift

        monkeypatch.setattr(clock, "datetime", Shifted)

    return set_clock


def targets(database):
    return sorted(row["target"] for row in database.rows("SELECT target FROM calls"))


def expiries(store):
    return [entry.body["before"][:10] for entry in store.control.ledger.entries("data.expired")]


@pytest.mark.slow
def test_all_but_the_ledger_goes_after_thirteen_whole_months(database, today):
    today("2024-01-31")
    store = Store(database)
    engine = build_engine(store.control, [unapproved_t4.RULE])
    started = span({"tierwatch.run.state": "started", "agent_run_id": "r"})
    store.send(bash_span("npm publish", run="r"), model_span(5, run="r"), started)
    store.send(model_span(5, run="last"))
    engine.evaluate_now()
    (alert,) = engine.store.select("true")
    engine.store.resolve(alert.id, "kim", "accepted", "")
    database.insert_rows("delivery_revisions", [{"subject": alert.id, "revision": 1}])
    database.insert_rows("losses", [{"key": "k", "time": clock.now(), "spans": 1}])
    ids = {"trace_id": "1" * 32, "span_id": "1" * 16, "agent": "test-service", "agent_run_id": "r"}
    store.control.gate.check(GateRequest(**ids, tool_name="unheard_of"))
    engine.evaluate_now()
    before = contents(database)
    assert {table for table, rows in before.items() if not rows} <= NEVER_EXPIRE

    today("2025-02-28")
    store.control.retention.expire()
    assert contents(database) == before

    today("2025-03-01")
    store.control.retention.expire()
    after = contents(database)
    # The readers' own places, and when the agent was last heard from.
    assert {table for table, rows in after.items() if rows} == {"ledger", "cursors", "changes"}
    # The cursors of both writers go: the one that ingests, and the gate.
    assert (len(after["changes"]), len(after["cursors"])) == (1, len(before["cursors"]) - 2)
    assert set(before["ledger"]) < set(after["ledger"])
    assert expiries(store) == ["2024-02-01"]
    result = store.verify()
    assert (result.fault, result.calls, result.expired_calls) == (None, 0, 2)


@pytest.mark.slow
def test_imported_history_is_as_old_as_its_arrival_and_an_expiry_hides_no_removal(database, today):
    today("2024-01-15")
    Store(database).send(bash_span("wrangler deploy"))
    today("2025-03-10")
    store = Store(database)
    old = bash_span("npm publish", at=datetime(2019, 1, 1, tzinfo=UTC))
    store.send(old, imported=True)
    store.control.retention.expire()
    assert targets(database) == ["npm:publish"]
    assert store.verify().ok

    database.execute("TRUNCATE TABLE call_revisions")
    assert old.span_id.hex() in store.verify().fault.message
    # Not even with an entry that makes it look old, nor with an expiry that reaches it.
    ledger, entered = store.control.ledger, store.control.ledger.latest("calls.entered")
    ledger.append(Entry(entered.kind, "1", "server", entered.body, clock.now() - timedelta(900)))
    assert store.verify().fault.kind == "removed"
    ledger.append(Entry("data.expired", "retention", "server", {"before": "2025-04-01T00:00:00Z"}))
    assert store.verify().fault.kind == "early_expiry"


def test_a_shorter_retention_takes_a_week_to_count(database, today, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("retention_months: 84")
    today("2023-01-15")
    Store(database, policy).send(bash_span("npm publish"))
    today("2025-03-10")
    store = Store(database)
    today("2025-03-16")
    store.control.retention.expire()
    assert (targets(database), expiries(store)) == (["npm:publish"], [])
    today("2025-03-18")
    store.control.retention.expire()
    assert (targets(database), expiries(store)) == ([], ["2024-02-01"])
    assert store.verify().ok


@pytest.mark.slow
def test_an_expiry_that_was_interrupted_verifies_and_is_finished_later(
    database, today, monkeypatch
):
    today("2024-01-15")
    store = Store(database)
    store.send(bash_span("npm publish"))
    today("2025-03-10")
    execute = database.execute

    def fail_midway(sql, **parameters):
        if "entered_calls" in sql:
            raise StoreUnavailable("the disk is full")
        execute(sql, **parameters)

    with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
        patch.setattr(database, "execute", fail_midway)
        store.control.retention.expire()
    store = Store(database)
    assert store.verify().ok
    store.control.retention.expire()
    assert (contents(database)["spans"], expiries(store)) == ([], ["2024-02-01"])


@pytest.mark.slow
def test_expiry_withdraws_no_alert_raises_no_drift_and_amends_no_review(database, today):
    today("2024-01-31")
    store = Store(database)
    drift = Rule(tier_drift.ID, unapproved_t4.RULE.group, tier_drift.evaluate)
    engine = build_engine(store.control, [unapproved_t4.RULE])
    decisions = DecisionStore(store.control.ledger, store.control.policies)
    reviews = build_reviews(store.control, engine, decisions)
    # January is as bold as February, but only its calm runs arrive late enough to be kept.
    store.send(bash_span("npm publish", run="long", at=clock.now()))
    store.send(*month_of_runs("2024-01", "bot", 30, [DEPLOY] * 10))
    today("2024-03-01")
    calm = month_of_runs("2024-01", "bot", 60, [READ] * 10)[300:]
    store.send(*calm, *month_of_runs("2024-02", "bot", 30, [READ, DEPLOY] * 5))
    january = Month.parse("2024-01", "UTC")
    signed = reviews.sign(january, Signature(digest=reviews.get(january).digest), "lead")
    alerts = engine.store.select("true ORDER BY id")

    today("2025-03-10")
    store.control.retention.expire()
    store.send(bash_span("git status", run="long", at=clock.now()))
    build_engine(store.control, [unapproved_t4.RULE, drift]).evaluate_now()
    assert engine.store.select("true ORDER BY id") == alerts
    assert reviews.get(january) == signed
    live = reviews.get(january, live=True)
    assert (signed.calls, live.calls) == (601, 300)
    assert "before 2024-02-01 have expired" in live.sections[0].finding
