"""Turns a batch of deliveries into a notification, using the alerts' current state."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from tierwatch.api.alerts import AlertState
from tierwatch.policy.alerting import Receiver
from tierwatch_alerts.engine.store import AlertStore
from tierwatch_alerts.notify.links import Addresses
from tierwatch_alerts.notify.notification import AlertNotice, ApprovalNotice, Notification
from tierwatch_alerts.notify.outbox import Outbox, StoredDelivery
from tierwatch_alerts.notify.queueing import CLOSED
from tierwatch_collector.interface import ApprovalStore


@dataclass(frozen=True)
class Sources:
    store: AlertStore
    approvals: ApprovalStore
    outbox: Outbox
    addresses: Addresses


class Composer:
    """Composes one receiver's due batches, and reads their alerts from the store only once."""

    def __init__(
        self, sources: Sources, receiver: Receiver, deliveries: Sequence[StoredDelivery]
    ) -> None:
        self._sources = sources
        self._is_alertmanager = receiver.kind == "alertmanager"
        self._alerts = sources.store.by_id({each.subject for each in deliveries})

    def is_wanted(self, delivery: StoredDelivery) -> bool:
        if delivery.event == "approval":
            return self._sources.approvals.get(delivery.subject).state == "pending"
        if delivery.event == "resolved":
            # Report the end only if the start was sent. Alertmanager ignores an unknown alert.
            return self._is_alertmanager or self._state_of(delivery, "firing") == "sent"
        state = self._alerts[delivery.subject].state
        if self._is_alertmanager:
            # A late retry must not make a resolved notice fire again.
            return state not in CLOSED and self._state_of(delivery, "resolved") is None
        return state is AlertState.OPEN

    def compose(self, batch: Sequence[StoredDelivery]) -> Notification:
        event, key, addresses = batch[0].event, batch[0].dedup_key, self._sources.addresses
        if event == "approval":
            approvals = (self._sources.approvals.get(each.subject) for each in batch)
            waiting = [ApprovalNotice(a, addresses.approval(a.approval_id)) for a in approvals]
            return Notification(event, key, approvals=waiting)
        # Alertmanager gets every notice of an alert. Other receivers get each alert once.
        once = batch if self._is_alertmanager else {each.subject: each for each in batch}.values()
        alerts = ((self._alerts[each.subject], each.labels) for each in once)
        notices = (AlertNotice(addresses.linked(a), a.news, labels) for a, labels in alerts)
        return Notification(event, key, _news_first(notices))

    def _state_of(self, delivery: StoredDelivery, event: str) -> str | None:
        return self._states.get((delivery.receiver, delivery.subject, delivery.notice, event))

    @cached_property
    def _states(self) -> dict[tuple[str, str, int, str], str]:
        known = self._sources.outbox.about(self._alerts)
        return {(d.receiver, d.subject, d.notice, d.event): d.state for d in known}


def _news_first(notices: Iterable[AlertNotice]) -> list[AlertNotice]:
    """Puts one alert for each user and set of targets first (latest first), then the repeats."""
    alike: dict[tuple[str, frozenset[str]], list[AlertNotice]] = defaultdict(list)
    for notice in notices:
        alike[notice.alert.user, frozenset(notice.alert.targets)].append(notice)
    kinds = list(reversed(alike.values()))
    return [kind[0] for kind in kinds] + [notice for kind in kinds for notice in kind[1:]]
