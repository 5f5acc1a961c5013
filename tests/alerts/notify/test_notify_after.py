"""Nobody is told of a call while another layer's record of it may be on its way."""

from datetime import timedelta

import pytest

from tests.support.spans import bash_span, model_span, span
from tests.support.store import Store, new_database
from tierwatch_alerts.engine import context
from tierwatch_alerts.notify.dispatcher import Dispatcher
from tierwatch_alerts.notify.links import Addresses
from tierwatch_alerts.rules import call_rule, t5_attempt, unapproved_t4
from tierwatch_cli.server.wiring import build_engine
from tierwatch_collector.common.clock import now

POLICY = "alerting: {receivers: {pager: {kind: webhook, url: 'env:URL', secret: 'env:KEY'}}}"
PUBLISH, MINT = "npm publish", "aws iam create-access-key"
# Stretched, so that no test depends on how fast it runs.
OURS, STOCK, ANSWER = (timedelta(hours=hours) for hours in (1, 2, 3))


def layer(name, outcome, **more):
    return {"tierwatch.layer": name, "tierwatch.outcome": outcome} | more


class Outgoing:
    """Stands in for the loops, and for time."""

    def __init__(self, store, agent):
        self._store, self._agent = store, agent
        self._engine = build_engine(store.control, [unapproved_t4.RULE, t5_attempt.RULE])
        self.restart()

    def restart(self):
        control = self._store.control
        addresses = Addresses(control.policies, "", "")
        self._dispatcher = Dispatcher(
            self._engine, control.database, control.policies, control.approvals, addresses, None
        )

    def start(self, *_, **__):
        pass

    def after(self, *spans, waiting=timedelta(), scope="tests"):
        """How many notices about the agent have been queued."""
        if spans:
            self._store.send(*spans, scope=scope)
        self._engine.evaluate_now()
        self._engine.watermark = lambda: now() + waiting
        self._dispatcher._work(self)
        alerts = self._engine.store.select("agent = {agent:String}", agent=self._agent)
        assert alerts
        return len(list(self._dispatcher.outbox.about(alert.id for alert in alerts)))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doubt")
    (folder / "policy.yaml").write_text(POLICY)
    with new_database() as database:
        yield Store(database, folder / "policy.yaml")


@pytest.fixture
def outgoing(store, agent, monkeypatch):
    monkeypatch.setattr(call_rule, "_OUR_DELAY", OURS)
    monkeypatch.setattr(call_rule, "_STOCK_DELAY", STOCK)
    for module in (call_rule, context):
        monkeypatch.setattr(module, "ANSWER_DELAY", ANSWER)
    return Outgoing(store, agent)


@pytest.mark.parametrize("command", [PUBLISH, MINT])
def test_an_instrumenters_span_of_a_blocked_call_pages_nobody(outgoing, agent, run, command):
    theirs = bash_span(command, agent=agent, run=run)
    assert outgoing.after(theirs) == 0
    ours = bash_span(command, parent=theirs, more=layer("library", "blocked"))
    assert outgoing.after(ours, waiting=STOCK) == 0


def test_a_span_that_nothing_follows_is_told_after_the_wait_and_a_crash(outgoing, agent, run):
    assert outgoing.after(bash_span(PUBLISH, agent=agent, run=run)) == 0
    outgoing.restart()
    assert outgoing.after() == 0
    assert outgoing.after(waiting=OURS) == 1


def test_what_the_library_saw_run_is_told_at_once(outgoing, agent, run):
    assert (
        outgoing.after(bash_span(PUBLISH, agent=agent, run=run, more=layer("library", "ok"))) == 1
    )


def test_a_proxys_record_waits_for_an_adapters(outgoing, agent, run):
    attested = layer("library", "ok", **{"tierwatch.attested": True})
    adapters = bash_span(PUBLISH, agent=agent, run=run, more=attested)
    proxys = bash_span(
        PUBLISH, agent=agent, parent=span(parent=adapters), more=layer("proxy", "ok")
    )
    assert outgoing.after(proxys) == 0
    assert outgoing.after(adapters, waiting=STOCK) == 0


def test_a_vercel_call_waits_for_the_span_that_may_hold_its_yes(outgoing, agent, run):
    call = bash_span(PUBLISH, agent=agent, run=run, parent=span())
    assert outgoing.after(call, scope="gen_ai", waiting=STOCK) == 0
    assert outgoing.after(waiting=ANSWER) == 1


@pytest.mark.parametrize("with_parent", [True, False])
def test_a_vercel_call_that_a_model_asked_for_does_not_wait(outgoing, agent, run, with_parent):
    step = span()
    other = step if with_parent else model_span(10, parent=step)
    call = bash_span(PUBLISH, agent=agent, run=run, parent=step)
    assert outgoing.after(call, other, scope="ai", waiting=OURS) == 1
