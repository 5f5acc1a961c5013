"""What a change to an alert or an approval puts in the outbox. Doing it twice adds nothing."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from tierwatch.api.alerts import Alert, AlertState
from tierwatch.api.approvals import Approval
from tierwatch.digests import digest
from tierwatch.policy.alerting import Alerting
from tierwatch_alerts.engine.reconcile import StoredAlert
from tierwatch_alerts.notify.outbox import StoredDelivery
from tierwatch_alerts.notify.receivers import routed_to

CLOSED = (AlertState.RESOLVED, AlertState.WITHDRAWN)


def for_alert(
    alert: StoredAlert, queued: Sequence[StoredDelivery], alerting: Alerting, now: datetime
) -> Iterator[StoredDelivery]:
    """`queued` is all that the outbox has about the alert."""
    known = {(each.receiver, each.notice, each.event) for each in queued}
    told_anew: set[str] = set()
    if alert.state in (AlertState.OPEN, AlertState.ACKNOWLEDGED) and not alert.imported:
        told_anew = {
            n for n in routed_to(alert, alerting) if (n, alert.notice, "firing") not in known
        }
    where = [alert.environment, alert.repository]
    likeness = [alert.family, alert.agent, *where, alert.tool_name, alert.severity]
    # Another user's alert is news, like a new target. It is paced like one too, since an agent
    # with a fault may serve thousands of users.
    marks = {digest([mark, alert.user])[:16] if alert.user else mark for mark in alert.marks}
    for name in sorted(told_anew):
        told = {mark for each in queued if each.receiver == name for mark in each.marks}
        yield StoredDelivery(
            receiver=name,
            event="firing",
            subject=alert.id,
            notice=alert.notice,
            likeness=digest(likeness),
            marks=sorted(marks - told),
            labels=labels_of(alert, alert.notice),
            queued_at=now,
            due_at=now,
        )
    for firing in queued:
        receiver = alerting.receivers.get(firing.receiver)
        if not receiver or (firing.receiver, firing.notice, "resolved") in known:
            continue
        # To Alertmanager each notice is an alert, since it tells nobody of a changed annotation.
        replaced = receiver.kind == "alertmanager" and firing.receiver in told_anew
        # Apprise cannot close a page, and would open another.
        if replaced or (alert.state in CLOSED and receiver.kind != "apprise"):
            yield StoredDelivery(
                **firing.model_dump(include={"receiver", "subject", "notice", "labels"}),
                event="resolved",
                likeness=digest([firing.likeness, alert.state]),
                queued_at=now,
                due_at=now,
            )


def for_approval(
    approval: Approval, queued: Sequence[StoredDelivery], alerting: Alerting, now: datetime
) -> Iterator[StoredDelivery]:
    likeness = [approval.agent, approval.environment, approval.repository, approval.requested_tool]
    for name in sorted(routed_to(approval, alerting) - {each.receiver for each in queued}):
        yield StoredDelivery(
            receiver=name,
            event="approval",
            subject=approval.approval_id,
            likeness=digest(likeness),
            queued_at=now,
            due_at=now,
        )


def labels_of(alert: Alert, notice: int) -> dict[str, str]:
    return {
        "alertname": alert.rule,
        "source": "tierwatch",
        "severity": alert.severity,
        "agent": alert.agent,
        "environment": alert.environment,
        "repository": alert.repository,
        "user": alert.user,
        "tool": alert.tool_name,
        "alert_id": alert.id,
        "notice": str(notice),
    }
