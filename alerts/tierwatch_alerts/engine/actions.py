"""Changes to an alert's state, written as ledger entries."""

from typing import Any

from tierwatch.api.alerts import AlertAction, AlertState, Disposition
from tierwatch_alerts.engine.reconcile import StoredAlert
from tierwatch_collector.interface import Entry

SERVER = "server"
PEOPLES_KINDS = ("alert.acknowledged", "alert.silenced", "alert.resolved")
# `alert.covered` means that a silence, which was made for another alert, also covers this one.
_SERVERS_KINDS = {
    AlertState.OPEN: "alert.reopened",
    AlertState.SILENCED: "alert.covered",
    AlertState.WITHDRAWN: "alert.withdrawn",
}


def persons_step(alert: StoredAlert, state: AlertState, actor: str, **details: Any) -> Entry:
    """The entry records the alert as the person saw it, because the alert may change later."""
    seen = alert.model_dump(mode="json", include={"rule", "agent", "severity", "summary"})
    return Entry(f"alert.{state}", alert.id, actor, seen | details | {"action": alert.actions + 1})


def after_step(alert: StoredAlert, entry: Entry) -> StoredAlert:
    disposition = entry.body.get("disposition")
    return alert.model_copy(
        update={
            "state": AlertState(entry.kind.removeprefix("alert.")),
            "handled_by": entry.actor,
            "actions": entry.body["action"],
            "disposition": Disposition(disposition) if disposition else None,
            "silence_id": entry.body.get("silence_id", ""),
        }
    )


def servers_step(before: StoredAlert | None, after: StoredAlert) -> Entry | None:
    if after.state is (before.state if before else AlertState.OPEN):
        return None
    note = {
        AlertState.OPEN: after.news,
        AlertState.SILENCED: f"under {after.handled_by}'s silence {after.silence_id}",
        AlertState.WITHDRAWN: "later spans disproved it",
    }[after.state]
    return Entry(_SERVERS_KINDS[after.state], after.id, SERVER, {"note": note})


def as_action(entry: Entry) -> AlertAction:
    action = entry.kind.removeprefix("alert.").replace("covered", "silenced")
    return AlertAction.model_validate(
        {**entry.body, "time": entry.time, "action": action, "actor": entry.actor}
    )
