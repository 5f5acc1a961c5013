"""What a group of rules reads, and when it is evaluated."""

from datetime import timedelta

import pytest

from tests.support.spans import bash_span
from tests.support.store import Store, new_database
from tierwatch_alerts.engine.context import EvalContext
from tierwatch_alerts.engine.rule import CALENDAR, ORDERED, PROMPT, Rule
from tierwatch_alerts.engine.rule_groups import RuleGroupRunner, RuleInputs
from tierwatch_alerts.engine.store import AlertStore
from tierwatch_alerts.rules import retry_loop, unapproved_t4
from tierwatch_collector.common.clock import CLOCK, Clock, now

BLOCKED = {"tierwatch.outcome": "blocked", "tierwatch.decision": "deny"}


@pytest.fixture(scope="module")
def store():
    with new_database() as database:
        yield Store(database)


@pytest.fixture
def alert_store(store):
    return AlertStore(store.database, store.control.ledger)


@pytest.fixture
def inputs(store):
    control = store.control
    return RuleInputs(store.database, control.call_builder, control.policies, control.damage)


@pytest.fixture
def clock():
    token = CLOCK.set(clock := Clock())
    yield clock
    CLOCK.reset(token)


def test_a_group_waits_for_its_interval_unless_it_is_asked(store, inputs, alert_store, clock):
    evaluations = []
    rule = Rule("counting", CALENDAR, lambda context: evaluations.append(context) or ())
    runner = RuleGroupRunner(CALENDAR, [rule], inputs, alert_store)

    def evaluations_after_a_span():
        store.send(bash_span("ls"))
        runner.run()
        return len(evaluations)

    assert evaluations_after_a_span() == 1
    watermark = runner.watermark
    assert evaluations_after_a_span() == 1
    assert runner.is_behind and runner.watermark == watermark
    runner.request()
    assert evaluations_after_a_span() == 2
    assert evaluations_after_a_span() == 2
    clock.advance(CALENDAR.interval)
    assert evaluations_after_a_span() == 3
    assert not runner.is_behind and runner.watermark > watermark


def test_only_runs_with_an_alert_or_a_call_of_the_rules_kind_are_read(store, inputs, alert_store):
    rules, control = [unapproved_t4.RULE], store.control
    store.send(bash_span("npm publish", run="alerted"), bash_span("npm publish", run="over"))
    RuleGroupRunner(PROMPT, rules, inputs, alert_store).run()
    after = control.call_builder.revision
    store.send(
        *(bash_span("ls", run=run) for run in ("alerted", "calm")),
        bash_span("npm publish", run="new"),
    )
    policy, upto = control.policies.current.policy, control.call_builder.revision
    context = EvalContext(
        store.database, policy, now(), PROMPT.grace, [rules[0].selector], after, upto
    )
    assert sorted(context.candidates["runs"]) == ["alerted", "new"]


def test_calls_received_by_a_clock_that_is_ahead_still_alert(
    store, inputs, clock, alert_store, run, monkeypatch
):
    monkeypatch.setattr("tests.support.store.now", lambda: now() + timedelta(minutes=5))
    store.send(*(bash_span("rm a", run=run, more=BLOCKED) for _ in range(3)))
    runner = RuleGroupRunner(ORDERED, [retry_loop.RULE], inputs, alert_store)
    runner.run()
    assert runner.is_behind
    clock.advance(ORDERED.interval)
    runner.run()
    assert not runner.is_behind
    assert [alert.agent_run_id for alert in alert_store.select("rule = 'retry_loop'")] == [run]
