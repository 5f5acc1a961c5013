"""Follows alerts and approvals, fills the outbox, and starts a worker for each receiver.

An alert is queued once the rules' watermark reaches its `notify_after`. For example, a framework's
span of an unapproved call arrives at 12:00:00.0, and its alert has `notify_after` 12:00:00.4. If
the library reports by then that it blocked the call, the alert is withdrawn and nobody is paged.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypeVar

from tierwatch.api.alerts import Alert, AlertState, Severity
from tierwatch.api.health import ReceiverHealth
from tierwatch.policy.alerting import Alerting, Receiver
from tierwatch.policy.model import Policy
from tierwatch_alerts.engine.engine import Engine
from tierwatch_alerts.engine.reconcile import StoredAlert
from tierwatch_alerts.notify import queueing
from tierwatch_alerts.notify.composing import Sources
from tierwatch_alerts.notify.follow_up import RequestFollower, for_approval
from tierwatch_alerts.notify.links import Addresses
from tierwatch_alerts.notify.notification import AlertNotice, DeliveryError, Notification
from tierwatch_alerts.notify.notifiers import notifier_for
from tierwatch_alerts.notify.outbox import Outbox, StoredDelivery
from tierwatch_alerts.notify.receiver_worker import ReceiverWorker
from tierwatch_alerts.notify.receivers import routed_to
from tierwatch_alerts.notify.slack.answers import Answers
from tierwatch_alerts.notify.slack.connection import SlackConnection
from tierwatch_collector.common.clock import EPOCH, microseconds, monotonic, now
from tierwatch_collector.common.errors import NotFound
from tierwatch_collector.common.loops import Loops
from tierwatch_collector.interface import (
    ApprovalStore,
    Caller,
    Cursors,
    Database,
    PolicySource,
    Scope,
)

# The loop can run this often because it makes no query while nothing has changed.
_EVERY = 0.1
# If the rules are stuck, an open alert waits for them no longer than this.
_LONGEST_WAIT = timedelta(seconds=10)
_NOTHING_SENT = {"pending": 0, "failing": 0, "last_sent_at": None, "last_error": ""}
T = TypeVar("T")
_Needed = Callable[[T, list[StoredDelivery], Policy, datetime], Iterable[StoredDelivery]]


class Dispatcher:
    def __init__(
        self,
        engine: Engine,
        database: Database,
        policies: PolicySource,
        approvals: ApprovalStore,
        addresses: Addresses,
        decider: Callable[[str], Caller],
    ) -> None:
        self.outbox = Outbox(database)
        self._engine = engine
        self._policies = policies
        self._sources = Sources(engine.store, approvals, self.outbox, addresses)
        self._cursors = Cursors(database, "dispatch", save_every=10)
        # Each change to an alert up to this revision is in the outbox or in `_unqueued`.
        self._read_upto = self._cursors["revision"]
        self._unqueued: dict[str, StoredAlert] = {}
        self._workers: dict[str, ReceiverWorker] = {}
        self._worked_at = monotonic()
        # Spans from before a restart may disprove an alert, so the rules must see them first.
        self._first_watermark = now()
        self._requests = RequestFollower(approvals, self.outbox)
        self.slack = SlackConnection(policies, Answers(policies, self._sources, decider))

    def start(self, loops: Loops) -> None:
        self.slack.start(loops)
        loops.start("dispatch", lambda: self._work(loops), _EVERY, self._engine.watermark_moved)

    @property
    def lag_seconds(self) -> float:
        workers = list(self._workers.values())
        return monotonic() - min([self._worked_at, *(each.worked_at for each in workers)])

    def receivers(self) -> list[ReceiverHealth]:
        counts = self.outbox.counts()
        return [
            self._health(name, receiver, counts.get(name, _NOTHING_SENT))
            for name, receiver in self._alerting.receivers.items()
        ]

    def send_test(self, name: str, scope: Scope) -> str:
        """Returns the error, or '' if the receiver accepted the test notification."""
        own = {n: each for n, each in self._alerting.receivers.items() if scope.owns(each.team)}
        if (receiver := own.get(name)) is None:
            whose = "the policy has" if scope.sees_all else "your teams have"
            raise NotFound(f"{whose} no such receiver (there is: {', '.join(own) or 'none'})")
        alert = Alert(
            id=f"test_{secrets.token_hex(10)}",
            rule="test",
            severity=Severity.WARNING,
            state=AlertState.OPEN,
            summary=f"{scope.caller.name} is checking that tierwatch can reach {name}",
            reason="nothing happened, and there is nothing to do",
            first_seen=now(),
            last_seen=now(),
            opened_at=now(),
            updated_at=now(),
        )
        notice = AlertNotice(alert, "opened", queueing.labels_of(alert, 1))
        return self._worker(name).attempt(receiver, Notification("test", alert.id, [notice])).error

    @property
    def _alerting(self) -> Alerting:
        return self._policies.current.policy.alerting

    def _worker(self, name: str) -> ReceiverWorker:
        return ReceiverWorker(name, self._policies, self._sources)

    def _work(self, loops: Loops) -> None:
        policy = self._policies.current.policy
        for name in policy.alerting.receivers.keys() - self._workers.keys():
            self._workers[name] = worker = self._worker(name)
            loops.start(f"deliver to {name}", worker.work, every=0.25, wake=worker.wake)
        self._follow_alerts(policy)
        self._requests.follow(policy, lambda due: self._queue(due, for_approval, policy))
        self._worked_at = monotonic()

    def _follow_alerts(self, policy: Policy) -> None:
        # The watermark is read first, so that the alerts are at least as new as the watermark.
        watermark = max(self._engine.watermark(), now() - _LONGEST_WAIT)
        if watermark < self._first_watermark:
            self._engine.request_watermark(self._first_watermark)
            return
        self._first_watermark = EPOCH
        store, upto = self._engine.store, self._engine.store.revision
        if upto > self._read_upto and policy.alerting.receivers:
            changed = "updated_at > fromUnixTimestamp64Micro({after:Int64})"
            self._unqueued |= {a.id: a for a in store.select(changed, after=self._read_upto)}
        self._read_upto = upto

        ready = {id: a for id, a in self._unqueued.items() if a.notify_after <= watermark}
        self._queue(ready, queueing.for_alert, policy)
        self._unqueued = {id: a for id, a in self._unqueued.items() if id not in ready}
        for alert in self._unqueued.values():
            if alert.notify_after <= now() and routed_to(alert, policy):
                self._engine.request_watermark(alert.notify_after)
        # The cursor moves last, so a crash may repeat this work but cannot skip it.
        waiting = (microseconds(alert.updated_at) - 1 for alert in self._unqueued.values())
        self._cursors.advance({"revision": min(waiting, default=upto)})

    def _queue(self, subjects: Mapping[str, T], needed: _Needed[T], policy: Policy) -> None:
        if not subjects:
            return
        queued, time = defaultdict(list), now()
        for delivery in self.outbox.about(subjects):
            queued[delivery.subject].append(delivery)
        deliveries = [d for k in subjects for d in needed(subjects[k], queued[k], policy, time)]
        try:
            self.outbox.save(deliveries)
        finally:
            # An insert that reports failure may have been committed.
            for name in {delivery.receiver for delivery in deliveries}:
                self._workers[name].on_queued()

    def _health(self, name: str, receiver: Receiver, counts: dict[str, Any]) -> ReceiverHealth:
        worker = self._workers.get(name)
        error = counts["last_error"] or (worker.resend_error if worker else "")
        try:
            # This reports a missing URL or key now, before an alert needs it.
            notifier_for(receiver, self._alerting)
        except DeliveryError as missing:
            error = str(missing)
        return ReceiverHealth(name=name, kind=receiver.kind, error=error, **counts)
