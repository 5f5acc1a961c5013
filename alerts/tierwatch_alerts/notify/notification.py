"""What a notifier is given, and what it must do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from tierwatch.api.alerts import Alert, DeliveryEvent
from tierwatch.api.approvals import Approval


class DeliveryError(Exception):
    """Its text is stored and shown, so it must not hold a URL, a key or a receiver's response."""


class AlertNotice(NamedTuple):
    alert: Alert
    # The reason to notify: `opened`, `new target`, `escalated` or `no longer silenced`.
    news: str
    # The labels identify this notice. They stay the same if the alert moves to another agent.
    labels: Mapping[str, str]


class ApprovalNotice(NamedTuple):
    approval: Approval
    link: str
    # The reason to notify of a request that waits: `requested`, `escalated` or `reminder`.
    news: str
    # Whether its page shows an approver more of the arguments than `approval` has.
    is_abridged: bool
    # What the notifier returned when it first sent this request.
    message: Mapping[str, str]


@dataclass(frozen=True)
class Notification:
    event: DeliveryEvent | Literal["test"]
    # The key is the same on every attempt, even after a restart.
    dedup_key: str
    alerts: Sequence[AlertNotice] = ()
    approvals: Sequence[ApprovalNotice] = ()


class Notifier(Protocol):
    def send(self, notification: Notification) -> Mapping[str, str] | None:
        """Deliver it, or raise DeliveryError. A chat returns how to find its message again."""
