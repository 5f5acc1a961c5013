"""How a call is shown, in the list of calls and on a timeline."""

from markupsafe import Markup

from tierwatch.api.calls import RecordedCall
from tierwatch.plain_text import arguments_text
from tierwatch.vocabulary import Decision, Outcome, Verdict
from tierwatch_dashboard.components.formats import duration_text
from tierwatch_dashboard.markup import Tone, below, chip, code_block, facts, link, muted, tag

_OUTCOME_TONES: dict[Outcome, Tone] = {Outcome.ERROR: "warn", Outcome.BLOCKED: "info"}
_PREVIEW = 70


def preview(arguments: object) -> Markup:
    whole = arguments_text(arguments)
    return tag("code", whole if len(whole) <= _PREVIEW else whole[:_PREVIEW] + "…")


def what_was_called(call: RecordedCall) -> Markup:
    """One line about the call, which expands to show all its details."""
    error = call.error if call.outcome is Outcome.ERROR else ""
    trouble = call.refusal_reason if call.decision is Decision.DENY else error
    summary = tag(
        "summary",
        tag("b", call.tool_name),
        " ",
        preview(call.arguments),
        below(call.target, trouble),
    )
    details = {
        "Why this tier": f"{call.reason} ({call.basis})",
        "Claimed tier": call.claimed_tier != call.risk_tier and call.claimed_tier,
        "Policy said": call.decision.replace("_", " "),
        "Approval": call.approval_id
        and link(call.approval_id, "approvals", approval=call.approval_id),
        "About the approval": call.approval_reason,
        "Refusal": call.refusal_reason,
        "Error": error,
        "Operations": ", ".join(call.operations),
        "User": call.user,
        "Environment": call.environment,
        "Repository": call.repository,
        "Took": duration_text(call.ended_at - call.time),
        "Request id": call.request_id,
        "Trace id": call.trace_id,
        "Source": call.imported and "imported history",
    }
    arguments = code_block(arguments_text(call.arguments, 2)) or below("No arguments were sent.")
    return tag("details", summary, arguments, facts(details), id=f"call-{call.span_id}")


def outcome_of(call: RecordedCall) -> Markup:
    if call.outcome is Outcome.OK:
        return muted("ran")
    if call.outcome is Outcome.BLOCKED and call.decision is Decision.NEEDS_APPROVAL:
        return chip("held", "info")
    return chip(call.outcome, _OUTCOME_TONES.get(call.outcome, ""))


def approval_of(call: RecordedCall) -> Markup:
    verdict = call.approval_verdict
    if verdict is Verdict.NOT_REQUIRED:
        return tag("span", "not needed", css="muted nowrap")
    tone: Tone = "good" if verdict is Verdict.VERIFIED else "bad"
    if verdict is Verdict.ATTESTED or call.outcome is Outcome.BLOCKED:
        tone = ""
    label = chip(verdict.replace("_", " "), tone)
    return link(label, "approvals", approval=call.approval_id) if call.approval_id else label
