"""Picks the notifier for each kind of receiver."""

from tierwatch.policy.alerting import Alerting, Receiver
from tierwatch_alerts.notify.alertmanager import Alertmanager
from tierwatch_alerts.notify.apprise_targets import AppriseTarget
from tierwatch_alerts.notify.notification import Notifier
from tierwatch_alerts.notify.slack.notifier import SlackChannel
from tierwatch_alerts.notify.slack.web_api import web_client
from tierwatch_alerts.notify.transport import read_secret
from tierwatch_alerts.notify.webhook import Webhook


def notifier_for(receiver: Receiver, alerting: Alerting) -> Notifier:
    # The policy's validation has made sure that each kind has the settings that it needs.
    if receiver.channel and alerting.slack:
        return SlackChannel(web_client(alerting.slack), alerting.slack, receiver.channel)
    url = read_secret(receiver.url or "")
    if receiver.kind == "webhook":
        return Webhook(url, read_secret(receiver.secret or ""))
    return Alertmanager(url) if receiver.kind == "alertmanager" else AppriseTarget(url)
