"""Follows each request for approval from its filing to its end, and queues what is due.

For example, a request is filed at 9:00, and its route leads to `chat`. Nobody answers, so `chat`
is reminded at 9:15. At 9:30 a route with `after: 30m` escalates it to `leads`. At 10:00 it
expires: its messages in Slack lose their buttons, and the requester is told.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from tierwatch.api.alerts import DeliveryEvent
from tierwatch.api.approvals import Approval
from tierwatch.digests import digest
from tierwatch.policy.model import Policy
from tierwatch_alerts.notify.outbox import Outbox, StoredDelivery
from tierwatch_alerts.notify.receivers import routed_to
from tierwatch_collector.common.clock import EPOCH, now
from tierwatch_collector.interface import ApprovalStore

# A request's deliveries have these numbers as their `notice`.
REQUESTED, ESCALATED, REMINDER = 1, 2, 3
NEWS = {REQUESTED: "requested", ESCALATED: "escalated", REMINDER: "reminder"}
# After an outage or an upgrade, nobody is told of an expiry that is older than this.
_STALE = timedelta(days=3)
# A delivery's receiver, event and notice.
_Step = tuple[str, DeliveryEvent, int]


class RequestFollower:
    def __init__(self, approvals: ApprovalStore, outbox: Outbox) -> None:
        self._approvals = approvals
        self._changed: deque[str] = deque()
        approvals.listeners.append(lambda approval: self._changed.append(approval.approval_id))
        # A request may have closed while the server was down, or just before a crash.
        unclosed = outbox.unclosed_requests()
        self._next_look = {
            each.approval_id: EPOCH
            for each in approvals.newest_first()
            if each.state == "pending" or each.approval_id in unclosed
        }

    def follow(self, policy: Policy, queue: Callable[[Mapping[str, Approval]], None]) -> None:
        """Calls `queue` with the requests that changed, or whose next step has come."""
        while self._changed:
            self._next_look[self._changed.popleft()] = EPOCH
        time = now()
        due = {id: self._approvals.get(id) for id, at in self._next_look.items() if at <= time}
        if policy.alerting.receivers:
            queue(due)
        for id, approval in due.items():
            if approval.state == "pending":
                self._next_look[id] = _next_step(approval, policy, time)
            else:
                del self._next_look[id]


def for_approval(
    approval: Approval, queued: Sequence[StoredDelivery], policy: Policy, now: datetime
) -> Iterator[StoredDelivery]:
    """`queued` is all that the outbox has about the request. Queueing twice adds nothing."""
    known = {(each.receiver, each.event, each.notice) for each in queued}
    receivers = policy.alerting.receivers
    asked = [each for each in queued if each.event == "approval" and each.notice != REMINDER]
    if approval.state == "pending":
        steps = _while_waiting(approval, asked, policy, now - approval.requested_at)
    else:
        steps = _at_the_end(approval, asked, policy, now)
    for name, event, notice in steps:
        if name not in receivers or (name, event, notice) in known:
            continue
        is_slack = receivers[name].kind == "slack"
        key = [approval.agent, approval.environment, approval.repository, approval.requested_tool]
        key += [event, str(notice)]
        if event == "expired":
            key += [approval.user, approval.requested_by]
        elif is_slack and notice != REMINDER:
            # A button answers one request, so each request has a message of its own.
            key.append(approval.approval_id)
        yield StoredDelivery(
            receiver=name,
            event=event,
            subject=approval.approval_id,
            notice=notice,
            group_key=digest(key),
            # Only Slack can change a message. For another receiver this row just marks the end.
            state="cancelled" if event == "closed" and not is_slack else "pending",
            queued_at=now,
            due_at=now,
        )


def _while_waiting(
    approval: Approval, asked: Sequence[StoredDelivery], policy: Policy, waited: timedelta
) -> Iterator[_Step]:
    at_once = routed_to(approval, policy)
    for name in sorted(routed_to(approval, policy, waited) - {each.receiver for each in asked}):
        yield name, "approval", REQUESTED if name in at_once else ESCALATED
    if (remind_after := policy.alerting.remind_after) and waited >= remind_after:
        for each in asked:
            if each.notice == REQUESTED and each.state == "sent" and each.receiver in at_once:
                yield each.receiver, "approval", REMINDER


def _at_the_end(
    approval: Approval, asked: Sequence[StoredDelivery], policy: Policy, now: datetime
) -> Iterator[_Step]:
    yield from ((each.receiver, "closed", each.notice) for each in asked)
    is_unanswered = not (approval.decided_by or approval.voided_because)
    if is_unanswered and now - approval.expires_at < _STALE:
        first = routed_to(approval, policy) & {each.receiver for each in asked}
        in_slack = sorted(n for n in first if policy.alerting.receivers[n].kind == "slack")
        # Slack tells the requester directly, so one of its channels is enough.
        yield from ((name, "expired", REQUESTED) for name in sorted(first - set(in_slack[1:])))


def _next_step(approval: Approval, policy: Policy, time: datetime) -> datetime:
    delays = [policy.alerting.remind_after, *(route.after for route in policy.alerting.routes)]
    steps = (approval.requested_at + delay for delay in delays if delay)
    return min([approval.expires_at, *(step for step in steps if step > time)])
