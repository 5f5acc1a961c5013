"""The deliveries that a changed alert needs. Queueing twice adds nothing."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from tierwatch.api.alerts import Alert, AlertState
from tierwatch.digests import digest
from tierwatch.policy.model import Policy
from tierwatch_alerts.engine.reconcile import StoredAlert
from tierwatch_alerts.notify.outbox import StoredDelivery
from tierwatch_alerts.notify.receivers import routed_to

CLOSED = (AlertState.RESOLVED, AlertState.WITHDRAWN)


def for_alert(
    alert: StoredAlert, queued: Sequence[StoredDelivery], policy: Policy, now: datetime
) -> Iterator[StoredDelivery]:
    """`queued` is all that the outbox has about the alert."""
    known = {(each.receiver, each.notice, each.event) for each in queued}
    to_notify: set[str] = set()
    if alert.state in (AlertState.OPEN, AlertState.ACKNOWLEDGED) and not alert.imported:
        to_notify = {
            n for n in routed_to(alert, policy) if (n, alert.notice, "firing") not in known
        }
    where = [alert.environment, alert.repository]
    group_key = [alert.family, alert.agent, *where, alert.tool_name, alert.severity]
    # An alert for another user counts as a new target, and is paced like one, because one faulty
    # agent may serve thousands of users.
    fingerprints = {digest([f, alert.user])[:16] if alert.user else f for f in alert.fingerprints}
    for name in sorted(to_notify):
        reported = {f for each in queued if each.receiver == name for f in each.fingerprints}
        yield StoredDelivery(
            receiver=name,
            event="firing",
            subject=alert.id,
            notice=alert.notice,
            group_key=digest(group_key),
            fingerprints=sorted(fingerprints - reported),
            labels=labels_of(alert, alert.notice),
            queued_at=now,
            due_at=now,
        )
    for firing in queued:
        receiver = policy.alerting.receivers.get(firing.receiver)
        if not receiver or (firing.receiver, firing.notice, "resolved") in known:
            continue
        # Alertmanager does not notify of a changed annotation, so a new notice replaces the old.
        replaced = receiver.kind == "alertmanager" and firing.receiver in to_notify
        # Apprise cannot close a page. A "resolved" message would open a second page.
        if replaced or (alert.state in CLOSED and receiver.kind != "apprise"):
            yield StoredDelivery(
                **firing.model_dump(include={"receiver", "subject", "notice", "labels"}),
                event="resolved",
                group_key=digest([firing.group_key, alert.state]),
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
