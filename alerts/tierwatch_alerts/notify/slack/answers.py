"""Turns a click in Slack into a decision, under the same rules as in the dashboard.

For example, member U024 presses Approve. Slack says that U024 is kim@example.com, a member of our
own workspace. Kim is signed in to tierwatch as an approver, so `ApprovalStore.approve` is called
in her name, and checks her team, self-approval and the required fields. If it refuses, only Kim is
told why. If it accepts, the outbox rewrites the message, as after an answer from anywhere else.
"""

import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from slack_sdk import WebClient

from tierwatch.api.approvals import NO_REASON, Consent, Rejection
from tierwatch_alerts.notify.composing import Sources, approval_notice
from tierwatch_alerts.notify.notification import DeliveryError
from tierwatch_alerts.notify.slack import messages
from tierwatch_alerts.notify.slack.messages import APPROVE, REJECT, RequestText
from tierwatch_alerts.notify.slack.notifier import show_outcome
from tierwatch_alerts.notify.slack.web_api import calling_slack
from tierwatch_collector.common.errors import Conflict, Forbidden, NotFound, Refused
from tierwatch_collector.interface import Caller, PolicySource, StoreUnavailable

log = logging.getLogger(__name__)


class Workspace(NamedTuple):
    """The workspace in which the app is installed, and its Enterprise Grid, if it has one."""

    web: WebClient
    team_id: str
    enterprise_id: str | None

    def confirmed_email(self, member: str) -> str:
        with calling_slack():
            user = self.web.users_info(user=member)["user"]
        grid = (user.get("enterprise_user") or {}).get("enterprise_id")
        # In a shared channel, another company's admins choose the addresses of their members.
        if user.get("team_id") != self.team_id and not (grid and grid == self.enterprise_id):
            raise Forbidden("you are not a member of the workspace in which tierwatch is installed")
        email: str = user["profile"].get("email") or ""
        if not email or not user.get("is_email_confirmed") or user.get("deleted"):
            raise Forbidden(
                "Slack has no confirmed e-mail address for you. "
                "An admin can name you in the policy's `alerting.slack.people`"
            )
        return email.lower()


class Click(NamedTuple):
    action: str
    member: str
    approval_id: str
    # The `channel` and `ts` of the message that has the button.
    message: Mapping[str, str]
    # A pressed button has a trigger, with which a form can be opened. A submitted form has values.
    trigger_id: str = ""
    typed: Mapping[str, str] | None = None


def click_in(payload: Mapping[str, Any]) -> Click | None:
    """None for all else that Slack reports, such as a press on a button that is only a link."""
    match payload:
        case {"type": "block_actions", "actions": [{"action_id": action, "value": approval_id}]}:
            place = payload["container"]
            message = {"channel": place["channel_id"], "ts": place["message_ts"]}
            click = Click(
                action, payload["user"]["id"], approval_id, message, payload["trigger_id"]
            )
        case {"type": "view_submission", "view": view}:
            approval_id, message = json.loads(view["private_metadata"])
            click = Click(view["callback_id"], payload["user"]["id"], approval_id, message)
            click = click._replace(typed=messages.typed_values(view))
        case _:
            return None
    return click if click.action in (APPROVE, REJECT) else None


@dataclass(frozen=True)
class Answers:
    policies: PolicySource
    sources: Sources
    # Gives the person or token of this name, or raises unless its role lets it decide.
    decider: Callable[[str], Caller]

    def take(self, click: Click, workspace: Workspace) -> None:
        try:
            self._decide(click, workspace)
        except (Refused, DeliveryError, StoreUnavailable) as refusal:
            log.info("Slack member %s could not %s: %s", click.member, click.action, refusal)
            reply = messages.private_message(f"Your answer was not recorded: {_cause(refusal)}.")
            with calling_slack():
                workspace.web.chat_postEphemeral(
                    channel=click.message["channel"], user=click.member, **reply
                )
            if isinstance(refusal, Conflict):
                # After a crash there may be a second message, which the outbox does not know.
                notice = approval_notice(self.sources, click.approval_id, message=click.message)
                show_outcome(workspace.web, notice)

    def _decide(self, click: Click, workspace: Workspace) -> None:
        caller = self.decider(self._name_of(click.member, workspace))
        approvals, compiled = self.sources.approvals, self.policies.current
        notice = approval_notice(self.sources, click.approval_id)
        # This comes before any form, so that nobody fills one in vain.
        approval = approvals.awaiting(click.approval_id, caller, compiled)
        if click.action == APPROVE and not RequestText.of(notice).is_whole:
            raise Forbidden("Slack does not show all of this request, so approve it on its page")

        typed = click.typed or {}
        if click.typed is None and (click.action == REJECT or approval.missing):
            origin = json.dumps([click.approval_id, click.message])
            view = messages.form(click.action, approval, origin)
            with calling_slack():
                workspace.web.views_open(trigger_id=click.trigger_id, view=view)
        elif click.action == APPROVE:
            stated = {name: typed.get(name, "") for name in approval.missing}
            consent = Consent.model_validate(stated | {"note": "answered in Slack"})
            approvals.approve(click.approval_id, consent, caller, compiled)
        else:
            rejection = Rejection(reason=typed.get("reason", "").strip() or NO_REASON)
            approvals.reject(click.approval_id, rejection, caller, compiled)

    def _name_of(self, member: str, workspace: Workspace) -> str:
        app = self.policies.current.policy.alerting.slack
        names = {listed: name for name, listed in app.people.items()} if app else {}
        return names.get(member) or workspace.confirmed_email(member)


def _cause(refusal: Exception) -> str:
    if isinstance(refusal, NotFound):
        # The API hides another team's request, but this person has the message in front of them.
        return "the request belongs to none of your teams, or to another tierwatch server"
    return "the store is down" if isinstance(refusal, StoreUnavailable) else str(refusal)
