"""Silences. They are stored only in the ledger, and are read into memory at startup."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from tierwatch.api.alerts import AlertState, Silence
from tierwatch_alerts.engine.reconcile import STORED_NAMES, StoredAlert, within
from tierwatch_collector.common.clock import now
from tierwatch_collector.common.errors import NotFound
from tierwatch_collector.interface import Entry, Ledger

CREATED, ENDED = "silence.created", "silence.ended"
# A silence covers only alerts that match it in all these fields. An empty value is no wildcard.
_SAME = ("family", "agent", "tool_name", "environment", "repository", "user")
_BUDGET = "budget_overrun."


class StoredSilence(Silence):
    model_config = STORED_NAMES

    # The family is narrower than the rule, so a silence on one budget does not cover the others.
    family: str
    fingerprints: list[str]

    @classmethod
    def of(cls, alert: StoredAlert, reason: str, actor: str, until: datetime) -> "StoredSilence":
        return cls(
            **alert.model_dump(include={*_SAME, "rule", "targets", "severity", "fingerprints"}),
            scope=_scope(alert),
            id=f"sil_{secrets.token_hex(10)}",
            alert_id=alert.id,
            reason=reason,
            created_by=actor,
            created_at=now(),
            expires_at=until,
        )

    def covers(self, alert: StoredAlert) -> bool:
        same = all(getattr(self, name) == getattr(alert, name) for name in _SAME)
        # A budget's total is still the same overrun when another user or environment adds to it.
        same_total = alert.id == self.alert_id and alert.family.startswith(_BUDGET)
        return (same or same_total) and within(set(alert.fingerprints), set(self.fingerprints))


class Silences:
    def __init__(
        self, ledger: Ledger, alerts_by_id: Callable[[Iterable[str]], Mapping[str, StoredAlert]]
    ) -> None:
        self._by_id: dict[str, StoredSilence] = {}
        entries = list(ledger.entries(CREATED, ENDED))
        old = {e.subject: e.body for e in entries if e.kind == CREATED and "scope" not in e.body}
        alerts = alerts_by_id(body["alert_id"] for body in old.values())
        for entry in entries:
            if body := old.get(entry.subject):
                entry = replace(entry, body=_with_place(body, alerts.get(body["alert_id"])))
            self.apply(entry)

    def apply(self, entry: Entry) -> None:
        if entry.kind == CREATED:
            self._by_id[entry.subject] = StoredSilence.model_validate(entry.body)
        elif entry.kind == ENDED:
            ending = {"state": "ended", "ended_by": entry.actor}
            self._by_id[entry.subject] = self._by_id[entry.subject].model_copy(update=ending)

    def get(self, silence_id: str) -> StoredSilence:
        if (silence := self._by_id.get(silence_id)) is None:
            raise NotFound("there is no silence with that id")
        lapsed = silence.state == "active" and silence.expires_at <= now()
        return silence.model_copy(update={"state": "expired"}) if lapsed else silence

    def newest_first(self) -> list[StoredSilence]:
        return [self.get(each) for each in reversed(list(self._by_id))]

    def active(self) -> list[StoredSilence]:
        time = now()
        silences = list(self._by_id.values())
        return [s for s in silences if s.state == "active" and s.expires_at > time]


def _scope(alert: StoredAlert) -> str:
    if alert.family.startswith(_BUDGET):
        return f"budget {alert.family.removeprefix(_BUDGET)}: {alert.silence_scope}"
    return alert.silence_scope


def _with_place(body: Mapping[str, Any], alert: StoredAlert | None) -> dict[str, Any]:
    """A silence from release 0.1.0 has no environment or user, so it takes those of its alert."""
    place = {"environment": "", "repository": "", "user": ""}
    if alert is None:
        return {**body, **place, "marks": [], "scope": "nothing, since its alert has been deleted"}
    place |= {"environment": alert.environment, "user": alert.user}
    as_silenced = {name: body[name] for name in ("agent", "tool_name", "targets", "severity")}
    return {**body, **place, "scope": _scope(alert.model_copy(update=as_silenced | place))}


def apply_silences(silences: list[StoredSilence], alert: StoredAlert) -> StoredAlert:
    """The alert with the state that these active silences give it."""
    if alert.state not in (AlertState.OPEN, AlertState.SILENCED):
        return alert
    if silence := next((each for each in reversed(silences) if each.covers(alert)), None):
        cover = {"silence_id": silence.id, "handled_by": silence.created_by}
        return alert.model_copy(update={"state": AlertState.SILENCED, **cover})
    return alert.with_news("no longer silenced") if alert.state is AlertState.SILENCED else alert
