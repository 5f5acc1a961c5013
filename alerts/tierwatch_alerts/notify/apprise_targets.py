"""Slack, PagerDuty, Teams, mail and whatever else Apprise has a URL for."""

from dataclasses import dataclass, field

from tierwatch.api.alerts import Severity
from tierwatch_alerts.notify import wording
from tierwatch_alerts.notify.notification import DeliveryError, Notification
from tierwatch_alerts.notify.transport import silence_loggers


@dataclass(frozen=True)
class AppriseTarget:
    url: str = field(repr=False)

    def send(self, notification: Notification) -> None:
        # Imported late, so that a server with no such receiver does not load Apprise's plugins.
        from apprise import Apprise, NotifyFormat, NotifyType
        from apprise.plugins.pagerduty import NotifyPagerDuty

        silence_loggers("apprise", "urllib3")
        targets = Apprise()
        if not targets.add(self.url):
            raise DeliveryError("Apprise does not understand its URL")
        if len(targets) > 1:
            # If one of the URLs were down, every retry would page the others again.
            raise DeliveryError("it has several URLs: give each a receiver of its own")
        if isinstance(target := targets[0], NotifyPagerDuty):
            target.dedup = notification.dedup_key
            # PagerDuty cuts the text at 1,024 characters, and the links with it.
            target.click = target.click or wording.link(notification)

        kind = NotifyType.INFO
        if notification.event == "firing":
            critical = notification.alerts[0].alert.severity is Severity.CRITICAL
            kind = NotifyType.FAILURE if critical else NotifyType.WARNING
        title, body = wording.title(notification), wording.body(notification)
        if not targets.notify(body, title, kind, body_format=NotifyFormat.TEXT):
            raise DeliveryError("the service refused it, or could not be reached")
