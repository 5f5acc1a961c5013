"""The text of a notification. Text from an agent is changed so that it cannot act as markup."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime

from tierwatch.api.alerts import Alert, AlertState
from tierwatch.api.approvals import Approval
from tierwatch.plain_text import arguments_text, command_text, place_text, printable
from tierwatch_alerts.notify.notification import AlertNotice, ApprovalNotice, Notification

MAX_VALUE = 400
_LISTED = 5
_WAITING = {
    "requested": "Approval needed",
    "reminder": "Approval still needed",
    "escalated": "Approval needed, escalated",
}
# Slack, Teams, Discord and mail clients escape text differently, and some not at all. So a
# character that could start markup, a mention, a link or a formula is replaced by its full-width
# form.
_ACTIVE = re.compile(
    r"""
    [<>@`*~\[\]|\\]
    | &(?=\#?\w+;)                    # an HTML entity
    | (?<![^\W_])_ | _(?![^\W_])      # emphasis, but not inside a_name_like_this
    | :(?=//) | (?<=\bwww)\.
    | ^[=+\#-]
    """,
    re.IGNORECASE | re.VERBOSE,
)
_FULL_WIDTH = 0xFEE0


def inert(text: str) -> str:
    shortened = text if len(text) <= MAX_VALUE else f"{text[:MAX_VALUE]}…"
    return _ACTIVE.sub(lambda match: chr(ord(match[0]) + _FULL_WIDTH), printable(shortened))


def link(notification: Notification) -> str:
    if notification.approvals:
        return notification.approvals[0].link
    return notification.alerts[0].alert.links.alert


def title(notification: Notification) -> str:
    if notification.approvals:
        first, more = notification.approvals[0], _and_more(len(notification.approvals))
        return f"{request_heading(first)}: {wish(first.approval)}{more}"
    alert, news, _ = notification.alerts[0]
    status = f"{alert.severity.capitalize()}{'' if news == 'opened' else f', {news}'}"
    if notification.event != "firing":
        status = "Test" if notification.event == "test" else alert.state.capitalize()
    return f"{status}: {inert(alert.summary)}{_where(alert)}{_and_more(len(notification.alerts))}"


def request_heading(notice: ApprovalNotice) -> str:
    approval = notice.approval
    if approval.state == "pending":
        return _WAITING[notice.news]
    if approval.decided_by:
        return "Rejected" if approval.state == "rejected" else "Approved"
    return "Voided" if approval.voided_because else "Expired with no answer"


def wish(approval: Approval) -> str:
    wants = "wants" if approval.state == "pending" else "asked"
    return inert(f"{approval.agent} {wants} to run {approval.requested_tool}") + _where(approval)


def time_text(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S %Z}"


def body(notification: Notification) -> str:
    if notification.approvals:
        parts = [_approval(notice) for notice in notification.approvals[:_LISTED]]
    else:
        first, *others = notification.alerts
        parts = [describe(first.alert), *_others(others)]
    return "\n\n".join([*parts, f"Notification {notification.dedup_key}"])


def describe(alert: Alert) -> str:
    more = len(alert.targets) - _LISTED
    facts = {
        "Rule": alert.rule,
        "Execution": alert.execution,
        "Agent": alert.agent,
        "User": alert.user,
        "Environment": alert.environment,
        "Repository": alert.repository,
        "Run": alert.agent_run_id,
        "Target": ", ".join(alert.targets[:_LISTED]) + (f" and {more} more" if more > 0 else ""),
        "Command": command_text(alert.command),
        "Why": alert.reason,
        "Calls": f"{alert.call_count:,}" if alert.call_count else "",
        "Last seen": time_text(alert.last_seen),
        "State": "" if alert.state is AlertState.OPEN else f"{alert.state} {_by(alert)}",
    }
    return _lines(facts, {name.capitalize(): url for name, url in alert.links})


def _where(subject: Alert | Approval) -> str:
    """The title names the environment and repository, because a pager may show nothing else."""
    names = place_text(subject.environment, subject.repository)
    return f" ({inert(names)})" if names else ""


def _by(alert: Alert) -> str:
    return f"by {alert.handled_by}" if alert.handled_by else "by the server"


def _others(notices: list[AlertNotice]) -> Iterator[str]:
    if notices:
        targets = dict.fromkeys(t for notice in notices for t in notice.alert.targets)
        on = f", on {inert(', '.join(targets))}" if targets else ""
        users = dict.fromkeys(notice.alert.user for notice in notices if notice.alert.user)
        for_users = f", for {inert(', '.join(users))}" if users else ""
        yield f"Like alerts: {len(notices):,}{on}{for_users}"


def _approval(notice: ApprovalNotice) -> str:
    approval = notice.approval
    facts = {
        "Tier": f"{approval.risk_tier} {approval.risk_tier.meaning}",
        "User": approval.user,
        "Environment": approval.environment,
        "Repository": approval.repository,
        "Run": approval.agent_run_id,
        "Target": approval.target,
        "Command": arguments_text(approval.arguments),
        "A yes covers": approval.scope,
        "Reason": approval.reason,
        "Expires": time_text(approval.expires_at),
    }
    return _lines(facts, {"Decide" if approval.state == "pending" else "Open": notice.link})


def _lines(facts: Mapping[str, str], links: Mapping[str, str]) -> str:
    lines = {name: inert(text) for name, text in facts.items()} | dict(links)
    return "\n".join(f"{name}: {text}" for name, text in lines.items() if text)


def _and_more(count: int) -> str:
    return f" (and {count - 1:,} more)" if count > 1 else ""
