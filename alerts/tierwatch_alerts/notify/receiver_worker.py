"""Sends one receiver's deliveries, on a thread of its own, so that no receiver delays another.

For example, three deliveries with one group key are due. They get one `dedup_key`, which is saved,
and go out as one notification. If that fails, they are retried under the same key after a backoff.
"""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from prometheus_client import Counter

from tierwatch.digests import digest
from tierwatch.policy.alerting import Alerting, Receiver
from tierwatch_alerts.notify import pacing
from tierwatch_alerts.notify.composing import Composer, Sources
from tierwatch_alerts.notify.notification import DeliveryError, Notification
from tierwatch_alerts.notify.notifiers import notifier_for
from tierwatch_alerts.notify.outbox import StoredDelivery, grouped
from tierwatch_collector.common.clock import END_OF_TIME, EPOCH, monotonic, now
from tierwatch_collector.interface import PolicySource

log = logging.getLogger(__name__)

SENT = Counter("tierwatch_notifications_sent", "Notifications that a receiver took.", ["receiver"])
FAILURES = Counter("tierwatch_delivery_failures", "Attempts to notify that failed.", ["receiver"])
# A round of sending ends after this time, to make way for new alerts or a shutdown.
_ROUND_SECONDS = 0.5


class Attempt(NamedTuple):
    # Empty if the receiver accepted the notification.
    error: str
    # How to find the message again, if the receiver is a chat.
    message: Mapping[str, str] | None


class ReceiverWorker:
    def __init__(self, name: str, policies: PolicySource, sources: Sources) -> None:
        self.name = name
        self.wake = threading.Event()
        self.worked_at = monotonic()
        # The error of the last resend to Alertmanager. Resends are not in the outbox.
        self.resend_error = ""
        self._policies = policies
        self._sources = sources
        self._outbox = sources.outbox
        self._next_due = self._resent_at = EPOCH
        self._has_new = False
        self._last_error = ""
        self._unrecorded: list[StoredDelivery] = []
        # The counters start at 0, because Prometheus sees no increase in a series that starts at 1.
        self._sent, self._failures = SENT.labels(name), FAILURES.labels(name)

    def on_queued(self) -> None:
        self._has_new = True
        self.wake.set()

    def work(self) -> None:
        alerting = self._policies.current.policy.alerting
        # If the receiver was removed from the policy, its deliveries wait until it is added again.
        if receiver := alerting.receivers.get(self.name):
            if self._has_new or self._next_due <= now():
                self._has_new, self._next_due = False, EPOCH
                self._deliver(receiver, alerting)
                self._next_due = self._outbox.next_due(self.name) or END_OF_TIME
            if receiver.kind == "alertmanager" and self._resent_at + alerting.resend <= now():
                self._resend(receiver)
        self.worked_at = monotonic()

    def attempt(self, receiver: Receiver, notification: Notification) -> Attempt:
        alerting, message = self._policies.current.policy.alerting, None
        try:
            message = notifier_for(receiver, alerting).send(notification)
        except Exception as failure:
            # Only a DeliveryError's text is known to hold no secret.
            error = str(failure) if isinstance(failure, DeliveryError) else type(failure).__name__
            self._failures.inc()
            if error != self._last_error:
                log.warning("Could not notify %s: %s", self.name, error)
        else:
            error = ""
            self._sent.inc()
        self._last_error = error
        return Attempt(error, message)

    def _deliver(self, receiver: Receiver, alerting: Alerting) -> None:
        # If the last results cannot be saved, as on a full disk, this raises and no page repeats.
        self._record_attempts()
        due = self._outbox.due(self.name, now())
        fresh = [delivery for delivery in due if not delivery.dedup_key]
        planned = list(self._plan(fresh, receiver, alerting)) if fresh else []
        # The plan is saved first, so that a repeat after a crash has the same key and contents.
        self._outbox.save(planned)
        ready = [each for each in (*planned, *due) if each.dedup_key]
        ready.sort(key=lambda each: (each.attempts > 0, each.event == "resolved", each.due_at))
        # Results are saved after sending, so a crash may repeat a page but cannot lose one.
        self._unrecorded = list(self._send(receiver, ready))
        self._record_attempts()

    def _record_attempts(self) -> None:
        self._outbox.save(self._unrecorded)
        self._unrecorded = []

    def _plan(
        self, fresh: Sequence[StoredDelivery], receiver: Receiver, alerting: Alerting
    ) -> Iterator[StoredDelivery]:
        """Postpones each delivery, or gives it the `dedup_key` of its group's notification."""
        at, window = now(), alerting.group_window
        # Alertmanager does its own grouping, and needs every alert for it.
        recent = (
            {} if receiver.kind == "alertmanager" else self._outbox.recent(self.name, at - window)
        )
        going, released_keys = [], []
        for group in grouped(fresh, "group_key"):
            if (sent := recent.get(group[0].group_key)) is None:
                going.append(group)
            elif (until := pacing.held_until(group, sent, window)) and until > at:
                yield from (each.but(due_at=until) for each in group)
            else:
                released_keys.append(group[0].group_key)
        going += grouped(self._outbox.unassigned(self.name, released_keys), "group_key")
        for group in going:
            first = group[0]
            key = f"ntf_{digest([self.name, first.subject, first.notice, first.event])[:20]}"
            yield from (each.but(dedup_key=key, due_at=at) for each in group)

    def _send(
        self, receiver: Receiver, ready: Sequence[StoredDelivery]
    ) -> Iterator[StoredDelivery]:
        """Yields each delivery with its result, until the round's time is used up."""
        composer = Composer(self._sources, receiver, ready, self._policies.current.policy)
        until = monotonic() + _ROUND_SECONDS
        for batch in grouped(ready, "dedup_key"):
            wanted = []
            for delivery in batch:
                if composer.is_wanted(delivery):
                    wanted.append(delivery)
                else:
                    yield delivery.but(state="cancelled")
            if wanted:
                yield from _after_attempt(wanted, self.attempt(receiver, composer.compose(wanted)))
            if monotonic() > until:
                return

    def _resend(self, receiver: Receiver) -> None:
        """Sends the firing alerts again, because Alertmanager forgets them when it restarts."""
        firing = self._outbox.still_firing(self.name)
        composer = Composer(self._sources, receiver, firing, self._policies.current.policy)
        # An alert may have closed while the receiver was not in the policy. It is not resent.
        firing = list(filter(composer.is_wanted, firing))
        self.resend_error = self.attempt(receiver, composer.compose(firing)).error if firing else ""
        self._resent_at = now()


def _after_attempt(batch: Sequence[StoredDelivery], attempt: Attempt) -> Iterator[StoredDelivery]:
    attempts, error = batch[0].attempts + 1, attempt.error
    retry = {"due_at": now() + pacing.backoff(attempts)}
    outcome = retry if error else {"state": "sent", "sent_at": now()}
    message = {"labels": dict(attempt.message)} if attempt.message else {}
    return (each.but(attempts=attempts, error=error, **outcome, **message) for each in batch)
