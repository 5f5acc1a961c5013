"""An action reaches the alert even if the store fails straight after the ledger has it."""

from datetime import timedelta

import pytest

from tests.support.store import new_database
from tierwatch.api.alerts import Disposition, Severity
from tierwatch_alerts.engine.rule import Finding, RuleResult
from tierwatch_alerts.engine.store import AlertStore
from tierwatch_collector.audit.ledger import Ledger
from tierwatch_collector.common.clock import now
from tierwatch_collector.store.database import StoreUnavailable

ACTIONS = {
    "acknowledged": lambda alert_store, id: alert_store.acknowledge(id, "kim", ""),
    "silenced": lambda alert_store, id: alert_store.silence(
        id, "kim", "known", now() + timedelta(hours=1)
    ),
    "resolved": lambda alert_store, id: alert_store.resolve(id, "kim", Disposition.INCIDENT, ""),
}


@pytest.fixture(scope="module")
def database():
    with new_database() as embedded:
        yield embedded


@pytest.mark.parametrize("restarted", [True, False])
@pytest.mark.parametrize("state", ACTIONS)
def test_an_action_in_the_ledger_is_finished_later(database, monkeypatch, state, restarted, run):
    alert_store = AlertStore(database, Ledger(database))
    times = {"first_seen": now(), "last_seen": now()}
    finding = Finding(rule="r", key="k", severity=Severity.CRITICAL, summary="s", **times)
    alert_store.apply([RuleResult(run, [finding])])
    (alert,) = alert_store.select("family = {family:String}", family=run)
    insert = database.insert_rows

    def only_the_ledger(table, rows):
        if table != "ledger":
            raise StoreUnavailable
        insert(table, rows)

    with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
        patch.setattr(database, "insert_rows", only_the_ledger)
        ACTIONS[state](alert_store, alert.id)
    assert alert_store.get(alert.id).state == "open"

    alert_store = AlertStore(database, Ledger(database)) if restarted else alert_store
    alert_store.follow_silences()
    assert (alert_store.get(alert.id).state, alert_store.get(alert.id).handled_by) == (state, "kim")
    assert [step.action for step in alert_store.history(alert)] == ["opened", state]
