"""Follows alerts and approvals, fills the outbox, and keeps a courier for each receiver."""

import secrets
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from tierwatch.api.alerts import Alert, AlertState, Severity
from tierwatch.api.approvals import Approval
from tierwatch.api.health import ReceiverHealth
from tierwatch.policy.alerting import Alerting, Receiver
from tierwatch_alerts.engine.engine import Engine
from tierwatch_alerts.engine.reconcile import StoredAlert
from tierwatch_alerts.notify import queueing
from tierwatch_alerts.notify.composing import Sources
from tierwatch_alerts.notify.links import Addresses
from tierwatch_alerts.notify.notification import AlertNotice, DeliveryError, Notification
from tierwatch_alerts.notify.outbox import Outbox, StoredDelivery
from tierwatch_alerts.notify.receiver_worker import ReceiverWorker
from tierwatch_alerts.notify.receivers import notifier_for, routed_to
from tierwatch_collector.common.clock import microseconds, now
from tierwatch_collector.common.errors import NotFound
from tierwatch_collector.common.loops import Loops
from tierwatch_collector.control import Control
from tierwatch_collector.store.cursors import Cursors

# An idle round touches no store, so it can be this short.
_EVERY = 0.1
# If the rules are stuck, an alert that is already open is told all the same.
_LONGEST_DOUBT = timedelta(seconds=10)
_NOTHING_SENT = {"pending": 0, "failing": 0, "last_sent_at": None, "last_error": ""}


class Dispatcher:
    def __init__(self, control: Control, engine: Engine, addresses: Addresses) -> None:
        self.outbox = Outbox(control.database)
        self._control = control
        self._engine = engine
        self._sources = Sources(engine.book, control.approvals, self.outbox, addresses)
        self._cursors = Cursors(control.database, "dispatch", save_every=10)
        # The book's revision up to which each change is either queued or among `_unqueued`.
        self._read_upto = self._cursors["revision"]
        self._unqueued: dict[str, StoredAlert] = {}
        self._couriers: dict[str, ReceiverWorker] = {}
        self._worked_at = time.monotonic()
        self._begins_at = 0.0
        self._awaits_rules, self._hurry = True, threading.Event()
        self._approvals = deque(a for a in control.approvals.newest_first() if a.state == "pending")
        control.approvals.listeners.append(self._approvals.append)

    def start(self, loops: Loops) -> None:
        # An alert from before a restart may be disproved by spans that no rule has seen yet.
        self._begins_at = time.monotonic() + _LONGEST_DOUBT.total_seconds()
        loops.start("dispatch", lambda: self._work(loops), _EVERY, self._engine.has_judged)
        loops.start("hurry", self._hurry_rules, every=1, wake=self._hurry)

    @property
    def lag_seconds(self) -> float:
        couriers = list(self._couriers.values())
        return time.monotonic() - min([self._worked_at, *(each.worked_at for each in couriers)])

    def receivers(self) -> list[ReceiverHealth]:
        tallies = self.outbox.tallies()
        return [
            self._health(name, receiver, tallies.get(name, _NOTHING_SENT))
            for name, receiver in self._alerting.receivers.items()
        ]

    def send_test(self, name: str, actor: str) -> str:
        """The error, or nothing if the receiver took it."""
        if (receiver := self._alerting.receivers.get(name)) is None:
            known = ", ".join(self._alerting.receivers) or "none"
            raise NotFound(f"the policy has no such receiver (it has: {known})")
        alert = Alert(
            id=f"test_{secrets.token_hex(10)}",
            rule="test",
            severity=Severity.WARNING,
            state=AlertState.OPEN,
            summary=f"{actor} is checking that tierwatch can reach {name}",
            reason="nothing happened, and there is nothing to do",
            first_seen=now(),
            last_seen=now(),
            opened_at=now(),
            updated_at=now(),
        )
        notice = AlertNotice(alert, "opened", queueing.labels_of(alert, 1))
        return self._courier(name).attempt(receiver, Notification("test", alert.id, [notice]))

    @property
    def _alerting(self) -> Alerting:
        return self._control.policies.current.policy.alerting

    def _courier(self, name: str) -> ReceiverWorker:
        return ReceiverWorker(name, self._control.policies, self._sources)

    def _work(self, loops: Loops) -> None:
        alerting = self._alerting
        for name in alerting.receivers.keys() - self._couriers.keys():
            self._couriers[name] = courier = self._courier(name)
            loops.start(f"deliver to {name}", courier.work, every=0.25, wake=courier.wake)
        if time.monotonic() >= self._begins_at:
            self._follow_alerts(alerting)
        self._follow_approvals(alerting)
        self._worked_at = time.monotonic()
        waited = (alert for alert in self._unqueued.values() if alert.sure_at <= now())
        if any(routed_to(alert, alerting) for alert in waited):
            self._awaits_rules = True
            self._hurry.set()

    def _hurry_rules(self) -> None:
        """A page should not sit out the settler's rest. Apart, since this may wait for long."""
        if self._awaits_rules:
            self._awaits_rules = False
            self._engine.catch_up()
            self._begins_at = 0
            self._engine.has_judged.set()

    def _follow_alerts(self, alerting: Alerting) -> None:
        # In this order, so that what we read of the book is at least as new as `judged`.
        judged = max(self._engine.judged_until(), now() - _LONGEST_DOUBT)
        book, upto = self._engine.book, self._engine.book.revision
        if upto > self._read_upto and alerting.receivers:
            changed = "updated_at > fromUnixTimestamp64Micro({after:Int64})"
            self._unqueued |= {a.id: a for a in book.select(changed, after=self._read_upto)}
        self._read_upto = upto

        if sure := [alert for alert in self._unqueued.values() if alert.sure_at <= judged]:
            queued, time = self._queued(alert.id for alert in sure), now()
            self._queue(
                [d for a in sure for d in queueing.for_alert(a, queued[a.id], alerting, time)]
            )
            for alert in sure:
                del self._unqueued[alert.id]
        # Only now: a crash may repeat a round, but cannot skip one.
        waiting = (microseconds(alert.updated_at) - 1 for alert in self._unqueued.values())
        self._cursors.advance({"revision": min(waiting, default=upto)})

    def _follow_approvals(self, alerting: Alerting) -> None:
        changed = list(self._approvals.copy())
        pending: dict[str, Approval] = {a.approval_id: a for a in changed if a.state == "pending"}
        if pending and any(route.approvals for route in alerting.routes):
            queued, time = self._queued(pending), now()
            self._queue(
                [
                    delivery
                    for key, approval in pending.items()
                    for delivery in queueing.for_approval(approval, queued[key], alerting, time)
                ]
            )
        for _ in changed:
            self._approvals.popleft()

    def _queued(self, subjects: Iterable[str]) -> dict[str, list[StoredDelivery]]:
        queued = defaultdict(list)
        for delivery in self.outbox.about(subjects):
            queued[delivery.subject].append(delivery)
        return queued

    def _queue(self, deliveries: list[StoredDelivery]) -> None:
        try:
            self.outbox.save(deliveries)
        finally:
            # An insert that reports failure may have been committed.
            for name in {delivery.receiver for delivery in deliveries}:
                self._couriers[name].call()

    def _health(self, name: str, receiver: Receiver, tally: dict[str, Any]) -> ReceiverHealth:
        courier = self._couriers.get(name)
        error = tally["last_error"] or (courier.resend_error if courier else "")
        try:
            # A missing URL or key shows now, and not first on the night that it is needed.
            notifier_for(receiver)
        except DeliveryError as missing:
            error = str(missing)
        return ReceiverHealth(name=name, kind=receiver.kind, error=error, **tally)
