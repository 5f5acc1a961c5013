"""A request as a Slack message, and the forms that its buttons open.

An agent's text goes only into the `text` elements of rich text. Slack looks for no markup in
those, because a mention or a link is an element of another type. So a command reads as it will run.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from tierwatch.api.approvals import FIELD_LABELS, Approval
from tierwatch.plain_text import argument_fields, printable
from tierwatch.redaction import Redactor
from tierwatch_alerts.notify import wording
from tierwatch_alerts.notify.notification import ApprovalNotice

Block = dict[str, Any]

APPROVE, REJECT = "approve", "reject"
# A request that is longer, or has more arguments, is cut. It can then be approved only on its page.
MAX_CHARACTERS = 3_000
MAX_ARGUMENTS = 15
_CUT_AT = 200
# This is Slack's limit for a text field in a form.
_MAX_TYPED = 3_000
_WITHOUT_BODIES = Redactor()


@dataclass(frozen=True)
class RequestText:
    """What a message says of a request."""

    facts: Mapping[str, str]
    arguments: list[tuple[str, str]]
    # Whether this is all that the request's page would show to an approver.
    is_whole: bool

    @classmethod
    def of(cls, notice: ApprovalNotice) -> "RequestText":
        approval = notice.approval
        # The ledger has bodies if the policy keeps them. A chat never gets them.
        shown = json.loads(
            _WITHOUT_BODIES.arguments(
                approval.arguments, 10 * MAX_CHARACTERS, approval.requested_tool
            )
        )
        arguments = [
            (printable(path), "\n".join(map(printable, value.split("\n"))))
            for path, value in ([] if shown is None else argument_fields(shown))
        ]
        facts = {label: printable(text) for label, text in _facts(approval).items() if text}
        length = sum(len(label) + len(text) for label, text in (*facts.items(), *arguments))
        if length <= MAX_CHARACTERS and len(arguments) <= MAX_ARGUMENTS:
            return cls(facts, arguments, not notice.is_abridged and shown == approval.arguments)
        return cls(
            {label: _cut(text) for label, text in facts.items()},
            [(_cut(path), _cut(value)) for path, value in arguments[:MAX_ARGUMENTS]],
            is_whole=False,
        )


def request_message(notice: ApprovalNotice) -> dict[str, Any]:
    """It has buttons while the request waits, and the outcome afterwards."""
    approval, text = notice.approval, RequestText.of(notice)
    heading = wording.request_heading(notice)
    parts = [_line(_bold(heading))]
    for path, value in text.arguments:
        parts += [_line(_bold(path))] if path else []
        parts.append({"type": "rich_text_preformatted", "elements": [_text(value)]})
    parts += [_line(_bold(f"{label}: "), _text(value)) for label, value in text.facts.items()]
    blocks: list[Block] = [{"type": "rich_text", "elements": parts}]
    if approval.state == "pending":
        blocks += _buttons(notice, text.is_whole)
    else:
        blocks += [_rich_text(_outcome(notice)), _actions(_link_button("Open", notice.link))]
    return _message(f"{heading}: {wording.wish(approval)}", blocks)


def plain_message(title: str, details: str, links: Mapping[str, str]) -> dict[str, Any]:
    """`title` and `details` come from `wording`."""
    lines = [_line(_bold(title)), _line(_text(details[:MAX_CHARACTERS]))]
    blocks: list[Block] = [{"type": "rich_text", "elements": lines}]
    buttons = [_link_button(label, url) for label, url in links.items() if url]
    return _message(title, [*blocks, _actions(*buttons)] if buttons else blocks)


def private_message(text: str) -> dict[str, Any]:
    return _message(wording.inert(text), [_rich_text(printable(text))])


def form(action: str, approval: Approval, origin: str) -> dict[str, Any]:
    """Asks for the fields that an approval lacks, or for the reason of a rejection."""
    if action == APPROVE:
        fields = [_input(name, FIELD_LABELS[name]) for name in approval.missing]
    else:
        fields = [_input("reason", "Why not? The agent is told this.") | {"optional": True}]
    wish = _cut(printable(f"{approval.agent} wants to run {approval.requested_tool}"))
    return {
        "type": "modal",
        "callback_id": action,
        "private_metadata": origin,
        "title": _label(f"{action.capitalize()} the request"),
        "submit": _label(action.capitalize()),
        "blocks": [_rich_text(wish), *fields],
    }


def typed_values(view: Mapping[str, Any]) -> dict[str, str]:
    """What a person entered in a `form`, by the name of the field."""
    return {name: block[name].get("value") or "" for name, block in view["state"]["values"].items()}


def _facts(approval: Approval) -> dict[str, str]:
    leads_elsewhere = approval.computed_target not in ("", approval.target)
    return {
        "Arguments": "the request does not say" if approval.arguments is None else "",
        "Agent": approval.agent,
        "Tool": approval.requested_tool,
        "Target": approval.target,
        "But the arguments lead to": approval.computed_target if leads_elsewhere else "",
        "Environment": approval.environment,
        "Repository": approval.repository,
        "For": approval.user,
        "Asked by": "" if approval.requested_by == approval.agent else approval.requested_by,
        f"Why {approval.risk_tier}": approval.tier_reason,
        "A yes covers": approval.scope,
        **{f"{label} (not checked)": text for label, text in approval.statements().items()},
    }


def _buttons(notice: ApprovalNotice, is_whole: bool) -> Iterable[Block]:
    approval = notice.approval
    value = {"value": approval.approval_id}
    reject = _button("Reject", REJECT) | value | {"style": "danger"}
    if is_whole:
        approve = _button("Approve", APPROVE) | value | {"style": "primary"}
        yield _actions(approve, reject, _link_button("Open", notice.link))
    else:
        yield _rich_text("Part of this request is not shown here. Read all of it on its page.")
        yield _actions(_link_button("Read and approve", notice.link) | {"style": "primary"}, reject)
    expiry = f"{approval.approval_id} expires {_local_time(approval.expires_at)}"
    yield {"type": "context", "elements": [{"type": "mrkdwn", "text": expiry, "verbatim": True}]}


def _outcome(notice: ApprovalNotice) -> str:
    approval = notice.approval
    if approval.decided_by:
        said = f": {approval.note}" if approval.note else ""
        return _cut(printable(f"{wording.request_heading(notice)} by {approval.decided_by}{said}"))
    if approval.voided_because:
        return _cut(printable(f"It was voided: {approval.voided_because}."))
    return "It expired before anybody answered."


def _local_time(time: datetime) -> str:
    """Slack shows this in each reader's own time zone."""
    in_utc = wording.time_text(time)
    return f"<!date^{int(time.timestamp())}^{{date_short_pretty}} at {{time}}|{in_utc}>"


def _cut(text: str) -> str:
    return text if len(text) <= _CUT_AT else f"{text[:_CUT_AT]}…"


def _message(summary: str, blocks: list[Block]) -> dict[str, Any]:
    """The summary is what a phone's notification shows. Slack does look for markup in it."""
    return {"text": summary, "blocks": blocks, "parse": "none"}


def _text(text: str) -> Block:
    return {"type": "text", "text": text}


def _bold(text: str) -> Block:
    return _text(text) | {"style": {"bold": True}}


def _line(*elements: Block) -> Block:
    return {"type": "rich_text_section", "elements": list(elements)}


def _rich_text(text: str) -> Block:
    return {"type": "rich_text", "elements": [_line(_text(text))]}


def _label(text: str) -> Block:
    return {"type": "plain_text", "text": text}


def _button(label: str, action: str) -> Block:
    return {"type": "button", "text": _label(label), "action_id": action}


def _link_button(label: str, url: str) -> Block:
    return _button(label, f"link: {label}") | {"url": url}


def _actions(*buttons: Block) -> Block:
    return {"type": "actions", "elements": list(buttons)}


def _input(name: str, label: str) -> Block:
    field = {"type": "plain_text_input", "action_id": name, "max_length": _MAX_TYPED}
    hint = {"placeholder": _label("10m, 2h or this_call_only")} if name == "expiry" else {}
    return {"type": "input", "block_id": name, "label": _label(label), "element": field | hint}
