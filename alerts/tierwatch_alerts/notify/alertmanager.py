"""Prometheus Alertmanager, through its API v2."""

import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from tierwatch_alerts.notify import wording
from tierwatch_alerts.notify.notification import AlertNotice, Notification
from tierwatch_alerts.notify.transport import post
from tierwatch_collector.common.clock import now

# Alertmanager ends an alert at its `endsAt`. That is far off, so that our outage resolves nothing.
_LIFETIMES = {"firing": timedelta(days=7), "test": timedelta(minutes=2), "resolved": timedelta()}
_PATH = "/api/v2/alerts"
_PER_REQUEST = 200


@dataclass(frozen=True)
class Alertmanager:
    url: str = field(repr=False)

    def send(self, notification: Notification) -> None:
        ends_at = now() + _LIFETIMES[notification.event]
        alerts = [_alert(notice, ends_at) for notice in notification.alerts]
        url = self.url.rstrip("/").removesuffix(_PATH) + _PATH
        for start in range(0, len(alerts), _PER_REQUEST):
            post(url, json.dumps(alerts[start : start + _PER_REQUEST]).encode())


def _alert(notice: AlertNotice, ends_at: datetime) -> dict[str, object]:
    alert = notice.alert
    annotations = {
        "summary": wording.inert(alert.summary),
        "description": wording.describe(alert),
        "state": alert.state,
        "runbook_url": alert.links.runbook,
        "timeline_url": alert.links.timeline,
    }
    return {
        "labels": {name: wording.inert(text) for name, text in notice.labels.items() if text},
        "annotations": {name: text for name, text in annotations.items() if text},
        "startsAt": min(alert.opened_at, ends_at).isoformat(),
        "endsAt": ends_at.isoformat(),
        "generatorURL": alert.links.alert,
    }
