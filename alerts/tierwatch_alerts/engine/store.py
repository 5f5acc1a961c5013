"""The stored alerts, and every change to them."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from tierwatch.api.alerts import AlertAction, AlertCount, AlertState, Disposition
from tierwatch_alerts.engine import actions, silences
from tierwatch_alerts.engine.reconcile import StoredAlert, reconcile
from tierwatch_alerts.engine.rule import RuleResult
from tierwatch_alerts.engine.silences import Silences, StoredSilence
from tierwatch_collector.common.clock import EPOCH, Revisions, microseconds, now
from tierwatch_collector.common.errors import Conflict, NotFound
from tierwatch_collector.interface import Database, Entry, Horizon, Ledger, chunks, horizon

# An alert before a change (None if it is new), and after the change.
_Change = tuple[StoredAlert | None, StoredAlert]
_UNRESOLVED = (AlertState.OPEN, AlertState.ACKNOWLEDGED, AlertState.SILENCED)


class AlertReader:
    """Reads the alerts that one handle of the database shows, such as a caller's."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def select(self, condition: str, **parameters: Any) -> list[StoredAlert]:
        """`condition` may end in ORDER BY and LIMIT."""
        rows = self._database.rows(f"SELECT * FROM alerts WHERE {condition}", **parameters)
        return list(map(StoredAlert.model_validate, rows))

    def by_id(self, ids: Iterable[str]) -> dict[str, StoredAlert]:
        found = (self.select("id IN {ids:Array(String)}", ids=chunk) for chunk in chunks(ids))
        return {alert.id: alert for alerts in found for alert in alerts}

    def get(self, alert_id: str) -> StoredAlert:
        if not (found := self.by_id([alert_id])):
            raise NotFound("there is no alert with that id")
        return found[alert_id]

    def count(self, condition: str, **parameters: Any) -> list[AlertCount]:
        rows = self._database.rows(
            f"SELECT state, severity, count() AS count FROM alerts WHERE {condition} GROUP BY ALL",
            **parameters,
        )
        return list(map(AlertCount.model_validate, rows))


class AlertStore(AlertReader):
    def __init__(self, database: Database, ledger: Ledger) -> None:
        super().__init__(database)
        self._ledger = ledger
        # The lock is held from reading an alert until writing it back.
        self._lock = threading.Lock()
        # After a failed write, the ledger, the alerts table and this object may disagree.
        self._needs_recovery = False
        self._silences_followed: set[str] | None = None
        self._recover()

    def history(self, alert: StoredAlert) -> list[AlertAction]:
        opened = AlertAction(time=alert.opened_at, action="opened", actor=actions.SERVER)
        return [opened, *map(actions.as_action, self._ledger.about(alert.id))]

    def apply(self, results: Iterable[RuleResult]) -> None:
        alike: dict[tuple[str | None, str], list[RuleResult]] = defaultdict(list)
        for result in results:
            alike[result.examined, repr(result.parameters)].append(result)
        with self._writing():
            self._revise([each for group in alike.values() for each in self._reconciled(group)])

    def follow_silences(self) -> None:
        """Silences the alerts that a new silence covers, and reopens those whose silence ended."""
        with self._writing():
            active = self.silences.active()
            if (ids := {silence.id for silence in active}) != self._silences_followed:
                alerts = self.select(
                    "state = 'silenced' OR (state = 'open' AND family IN {families:Array(String)})",
                    families=sorted({silence.family for silence in active}),
                )
                self._revise([(alert, alert) for alert in alerts])
                self._silences_followed = ids

    def acknowledge(self, alert_id: str, actor: str, note: str) -> StoredAlert:
        with self._writing():
            alert = self._in_state(alert_id, AlertState.OPEN)
            return self._act(alert, AlertState.ACKNOWLEDGED, actor, note=note)

    def silence(self, alert_id: str, actor: str, reason: str, until: datetime) -> StoredAlert:
        with self._writing():
            alert = self._in_state(alert_id, *_UNRESOLVED)
            silence = StoredSilence.of(alert, reason, actor, until)
            created = Entry(silences.CREATED, silence.id, actor, silence.model_dump(mode="json"))
            details = {"note": reason, "silence_id": silence.id}
            silenced = self._act(alert, AlertState.SILENCED, actor, created, **details)
        self.follow_silences()
        return silenced

    def resolve(
        self, alert_id: str, actor: str, disposition: Disposition, note: str
    ) -> StoredAlert:
        with self._writing():
            alert = self._in_state(alert_id, *_UNRESOLVED)
            return self._act(alert, AlertState.RESOLVED, actor, note=note, disposition=disposition)

    def end_silence(self, silence_id: str, actor: str) -> StoredSilence:
        with self._writing():
            if (state := self.silences.get(silence_id).state) != "active":
                raise Conflict(f"the silence has already {state}")
            self._record(Entry(silences.ENDED, silence_id, actor, {}))
        self.follow_silences()
        return self.silences.get(silence_id)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._lock:
            if self._needs_recovery:
                self._recover()
            try:
                yield
            except (Conflict, NotFound):
                raise
            except BaseException:
                self._needs_recovery = True
                raise

    def _recover(self) -> None:
        """Completes the last action. The ledger is written first, so the alert may lack it."""
        latest = self._database.row("SELECT max(updated_at) AS at FROM alert_revisions")["at"]
        # The `updated_at` of the latest stored change, in microseconds.
        self.revision = microseconds(latest)
        self._revisions = Revisions(self.revision)
        self.silences = Silences(self._ledger, self.by_id)
        self._silences_followed = None
        for entry in filter(None, map(self._ledger.latest, actions.PEOPLES_KINDS)):
            alert = self.by_id([entry.subject]).get(entry.subject)
            if alert and alert.actions < entry.body["action"]:
                self._save([actions.after_step(alert, entry)])
        self._needs_recovery = False

    def _in_state(self, alert_id: str, *states: AlertState) -> StoredAlert:
        if (alert := self.get(alert_id)).state not in states:
            has_actor = alert.state in _UNRESOLVED or alert.disposition
            by = f" by {alert.handled_by}" if has_actor else ""
            raise Conflict(f"the alert is already {alert.state}{by}")
        return alert

    def _act(
        self, alert: StoredAlert, state: AlertState, actor: str, *before: Entry, **details: Any
    ) -> StoredAlert:
        step = actions.persons_step(alert, state, actor, **details)
        self._record(*before, step)
        return self._save([actions.after_step(alert, step)])[0]

    def _record(self, *entries: Entry) -> None:
        self._ledger.append(*entries)
        for entry in entries:
            self.silences.apply(entry)
            if entry.kind == silences.CREATED:
                # A short silence may end before `follow_silences` runs, so force its next check.
                self._silences_followed = None

    def _reconciled(self, results: Sequence[RuleResult]) -> Iterator[_Change]:
        stored = []
        if examined := results[0].examined:
            stored = self.select(
                f"family IN {{families:Array(String)}} AND ({examined}) ORDER BY opened_at",
                families=[result.family for result in results],
                **results[0].parameters,
            )
        by_id = {alert.id: alert for alert in stored}
        expiry = cache(lambda: horizon(self._database))
        for result in results:
            own = (alert for alert in stored if alert.family == result.family)
            for alert in reconcile(result, own, now()):
                if not (alert.state is AlertState.WITHDRAWN and _lost_its_calls(alert, expiry())):
                    yield by_id.get(alert.id), alert

    def _revise(self, changes: Sequence[_Change]) -> None:
        active = self.silences.active()
        covered = ((before, silences.apply_silences(active, after)) for before, after in changes)
        real = [(before, after) for before, after in covered if before != after]
        if entries := [entry for change in real if (entry := actions.servers_step(*change))]:
            self._record(*entries)
        self._save([after for _, after in real])

    def _save(self, alerts: Sequence[StoredAlert]) -> list[StoredAlert]:
        if not alerts:
            return []
        revision = self._revisions.next()
        stamp = {"updated_at": EPOCH + revision * timedelta.resolution}
        stamped = [alert.model_copy(update=stamp) for alert in alerts]
        self._database.insert_rows(
            "alert_revisions", (alert.model_dump(exclude={"links"}) for alert in stamped)
        )
        self.revision = revision
        return stamped


def _lost_its_calls(alert: StoredAlert, expired: Horizon | None) -> bool:
    """Whether retention deleted the alert's calls, which is no reason to withdraw it."""
    return bool(expired and alert.first_seen < expired.before and alert.opened_at < expired.at)
