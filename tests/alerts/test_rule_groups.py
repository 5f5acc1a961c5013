"""What a lane reads, and when it comes back."""

from datetime import timedelta

import pytest

from tests.support.server import eventually
from tests.support.spans import bash_span
from tests.support.store import Store, new_database
from tierwatch_alerts.engine.context import EvalContext
from tierwatch_alerts.engine.rule import ORDERED, PROMPT
from tierwatch_alerts.engine.rule_groups import RuleGroupRunner
from tierwatch_alerts.engine.store import AlertStore
from tierwatch_alerts.rules import retry_loop, unapproved_t4
from tierwatch_collector.common.clock import now

BLOCKED = {"tierwatch.outcome": "blocked", "tierwatch.decision": "deny"}


@pytest.fixture(scope="module")
def store():
    with new_database() as database:
        yield Store(database)


@pytest.fixture
def book(store):
    return AlertStore(store.database, store.control.ledger)


def test_only_runs_with_an_alert_or_a_call_of_the_rules_kind_are_read(store, book):
    rules, control = [unapproved_t4.RULE], store.control
    store.send(bash_span("npm publish", run="alerted"), bash_span("npm publish", run="over"))
    RuleGroupRunner(PROMPT, rules, control, book).run()
    after = control.call_builder.revision
    store.send(
        *(bash_span("ls", run=run) for run in ("alerted", "calm")),
        bash_span("npm publish", run="new"),
    )
    policy, upto = control.policies.current.policy, control.call_builder.revision
    context = EvalContext(store.database, policy, now(), PROMPT, rules, after, upto)
    assert sorted(context.suspects["runs"]) == ["alerted", "new"]


def test_calls_received_by_a_clock_that_is_ahead_still_ripen(store, book, run, monkeypatch):
    monkeypatch.setattr("tests.support.store.now", lambda: now() + timedelta(minutes=5))
    store.send(*(bash_span("rm a", run=run, more=BLOCKED) for _ in range(3)))
    lane = RuleGroupRunner(ORDERED, [retry_loop.RULE], store.control, book)
    eventually(lambda: lane.run_when_due() or not lane.is_behind)
    assert [alert.agent_run_id for alert in book.select("rule = 'retry_loop'")] == [run]
