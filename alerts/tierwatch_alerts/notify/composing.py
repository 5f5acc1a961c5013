"""Turns a batch of deliveries into a notification, using the alerts' current state."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tierwatch.api.alerts import AlertState
from tierwatch.policy.alerting import Receiver
from tierwatch.policy.model import Policy
from tierwatch_alerts.engine.store import AlertStore
from tierwatch_alerts.notify.follow_up import NEWS, REMINDER, REQUESTED
from tierwatch_alerts.notify.links import Addresses
from tierwatch_alerts.notify.notification import AlertNotice, ApprovalNotice, Notification
from tierwatch_alerts.notify.outbox import Outbox, StoredDelivery
from tierwatch_alerts.notify.queueing import CLOSED
from tierwatch_alerts.notify.receivers import may_be_told
from tierwatch_collector.interface import ApprovalStore


@dataclass(frozen=True)
class Sources:
    store: AlertStore
    approvals: ApprovalStore
    outbox: Outbox
    addresses: Addresses


def approval_notice(
    sources: Sources,
    approval_id: str,
    notice: int = REQUESTED,
    message: Mapping[str, str] | None = None,
) -> ApprovalNotice:
    whole, approval = sources.approvals.in_full(approval_id), sources.approvals.get(approval_id)
    link, is_abridged = (
        sources.addresses.approval(approval_id),
        whole.arguments != approval.arguments,
    )
    return ApprovalNotice(approval, link, NEWS[notice], is_abridged, message or {})


class Composer:
    """Composes one receiver's due batches, and reads their alerts from the store only once."""

    def __init__(
        self,
        sources: Sources,
        receiver: Receiver,
        deliveries: Sequence[StoredDelivery],
        policy: Policy,
    ) -> None:
        self._sources = sources
        self._policy = policy
        self._is_alertmanager = receiver.kind == "alertmanager"
        self._subjects = {each.subject for each in deliveries}
        self._alerts = sources.store.by_id(self._subjects)

    def is_wanted(self, delivery: StoredDelivery) -> bool:
        if not self._is_within_its_teams(delivery):
            return False
        if delivery.event == "approval":
            return self._sources.approvals.get(delivery.subject).state == "pending"
        if delivery.event == "closed":
            return bool(self._message_of(delivery))
        if delivery.event == "expired":
            return True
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
        if event not in ("firing", "resolved"):
            requests = [
                approval_notice(self._sources, each.subject, each.notice, self._message_of(each))
                for each in batch
            ]
            return Notification(event, key, approvals=requests)
        # Alertmanager gets every notice of an alert. Other receivers get each alert once.
        once = batch if self._is_alertmanager else {each.subject: each for each in batch}.values()
        alerts = ((self._alerts[each.subject], each.labels) for each in once)
        notices = (AlertNotice(addresses.linked(a), a.news, labels) for a, labels in alerts)
        return Notification(event, key, _news_first(notices))

    def _is_within_its_teams(self, delivery: StoredDelivery) -> bool:
        """The agent, or the team that owns it, may have changed since the delivery was queued."""
        # Closing only takes the buttons off a message that the receiver already has.
        if delivery.event == "closed" or not self._policy.teams:
            return True
        subject = self._alerts.get(delivery.subject) or self._sources.approvals.get(
            delivery.subject
        )
        return delivery.receiver in may_be_told(subject, self._policy)

    def _state_of(self, delivery: StoredDelivery, event: str) -> str | None:
        related = self._known.get((delivery.receiver, delivery.subject, delivery.notice, event))
        return related.state if related else None

    def _message_of(self, delivery: StoredDelivery) -> Mapping[str, str]:
        """Where the receiver shows the request. It is empty unless a chat was sent the request."""
        notice = REQUESTED if delivery.notice == REMINDER else delivery.notice
        first = self._known.get((delivery.receiver, delivery.subject, notice, "approval"))
        return first.labels if first else {}

    @cached_property
    def _known(self) -> dict[tuple[str, str, int, str], StoredDelivery]:
        known = self._sources.outbox.about(self._subjects)
        return {(d.receiver, d.subject, d.notice, d.event): d for d in known}


def _news_first(notices: Iterable[AlertNotice]) -> list[AlertNotice]:
    """Puts one alert for each user and set of targets first (latest first), then the repeats."""
    alike: dict[tuple[str, frozenset[str]], list[AlertNotice]] = defaultdict(list)
    for notice in notices:
        alike[notice.alert.user, frozenset(notice.alert.targets)].append(notice)
    kinds = list(reversed(alike.values()))
    return [kind[0] for kind in kinds] + [notice for kind in kinds for notice in kind[1:]]
