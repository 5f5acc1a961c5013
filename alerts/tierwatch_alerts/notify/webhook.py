"""JSON to a URL, signed as the Standard Webhooks specification says."""

import base64
import hmac
import json
import time
from dataclasses import dataclass, field

from tierwatch_alerts.notify import wording
from tierwatch_alerts.notify.notification import DeliveryError, Notification
from tierwatch_alerts.notify.transport import post

MAX_ITEMS = 100
_BASE64_KEY = "whsec_"


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)
    secret: str = field(repr=False)

    def send(self, notification: Notification) -> None:
        body = json.dumps(_payload(notification)).encode()
        # The receiver compares the timestamp with its own clock, so this is the system's time.
        key, timestamp = notification.dedup_key, str(int(time.time()))
        signature = hmac.digest(self._key(), f"{key}.{timestamp}.".encode() + body, "sha256")
        headers = {
            "webhook-id": key,
            "webhook-timestamp": timestamp,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        post(self.url, body, headers)

    def _key(self) -> bytes:
        if not self.secret.startswith(_BASE64_KEY):
            return self.secret.encode()
        try:
            return base64.b64decode(self.secret.removeprefix(_BASE64_KEY) + "==")
        except ValueError:
            raise DeliveryError(f"a key that starts with {_BASE64_KEY} must be base64") from None


def _payload(notification: Notification) -> dict[str, object]:
    return {
        "version": 1,
        "event": notification.event,
        "dedup_key": notification.dedup_key,
        "title": wording.title(notification),
        "text": wording.body(notification),
        "count": len(notification.alerts) + len(notification.approvals),
        "alerts": [
            notice.alert.model_dump(mode="json") | {"news": notice.news}
            for notice in notification.alerts[:MAX_ITEMS]
        ],
        "approvals": [
            notice.approval.model_dump(mode="json") | {"link": notice.link, "news": notice.news}
            for notice in notification.approvals[:MAX_ITEMS]
        ],
    }
