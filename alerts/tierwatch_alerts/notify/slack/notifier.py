"""Posts alerts and requests to a channel, and rewrites a request's message when it closes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from slack_sdk import WebClient

from tierwatch.policy.alerting import SlackApp
from tierwatch.pseudonyms import same_person
from tierwatch_alerts.notify import wording
from tierwatch_alerts.notify.notification import ApprovalNotice, Notification
from tierwatch_alerts.notify.slack import messages
from tierwatch_alerts.notify.slack.web_api import calling_slack

# No retry can change a message after one of these errors.
_MESSAGE_GONE = (
    "message_not_found",
    "cant_update_message",
    "edit_window_closed",
    "channel_not_found",
    "is_archived",
    "is_inactive",
)
_PERSON_GONE = ("users_not_found", "user_not_found", "channel_not_found", "cannot_dm_bot")


@dataclass(frozen=True)
class SlackChannel:
    web: WebClient
    app: SlackApp
    channel: str

    def send(self, notification: Notification) -> Mapping[str, str] | None:
        first = notification.approvals[0] if notification.approvals else None
        if first and notification.event == "closed":
            show_outcome(self.web, first)
        elif first and notification.event == "expired":
            # Requests share this notification only if they have the same user and requester.
            for name in {first.approval.user, first.approval.requested_by}:
                self._tell(name, _plain(notification))
        elif first and first.news == "reminder":
            self._post(_plain(notification) | _reply_to(first.message))
        elif first:
            return self._post(messages.request_message(first))
        else:
            self._post(_plain(notification))
        return None

    def _post(self, message: Mapping[str, Any], *harmless: str) -> Mapping[str, str] | None:
        no_markup = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        with calling_slack(*harmless):
            posted = self.web.chat_postMessage(**{"channel": self.channel, **no_markup, **message})
            return {"channel": posted["channel"], "ts": posted["ts"]}
        return None

    def _tell(self, name: str, message: Mapping[str, Any]) -> None:
        """Sends a direct message, if the name is that of a person in the workspace."""
        listed = (member for known, member in self.app.people.items() if same_person(known, name))
        member = next(listed, "")
        if not member and "@" in name:
            with calling_slack(*_PERSON_GONE):
                member = self.web.users_lookupByEmail(email=name)["user"]["id"]
        if member:
            self._post({**message, "channel": member}, *_PERSON_GONE)


def show_outcome(web: WebClient, notice: ApprovalNotice) -> None:
    channel, ts = notice.message["channel"], notice.message["ts"]
    with calling_slack(*_MESSAGE_GONE):
        web.chat_update(channel=channel, ts=ts, **messages.request_message(notice))


def _reply_to(message: Mapping[str, str]) -> dict[str, Any]:
    if not message:
        return {}
    # Without the broadcast, only those who follow the thread would hear of the reply.
    return {"channel": message["channel"], "thread_ts": message["ts"], "reply_broadcast": True}


def _plain(notification: Notification) -> dict[str, Any]:
    """Only a request's own message has its arguments, so that one place keeps bodies out."""
    links = {"Open": wording.link(notification)}
    if notification.alerts:
        details = wording.body(notification)
        links = {name.capitalize(): url for name, url in notification.alerts[0].alert.links}
    elif notification.event == "expired":
        details = "The call was not approved. If it is still needed, let the agent ask again."
    else:
        details = "Nobody has answered yet."
    return messages.plain_message(wording.title(notification), details, links)
