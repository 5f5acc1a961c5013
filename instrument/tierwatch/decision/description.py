"""The attributes of a tool call's span, all redacted. docs/spans.md describes them."""

from functools import partial
from typing import Any

from tierwatch.api.gate import GateAnswer
from tierwatch.conventions import attributes as names
from tierwatch.conventions.sources import Source
from tierwatch.decision.carried_digests import carried_digests
from tierwatch.decision.context import CallContext
from tierwatch.decision.toolcall import ToolCall
from tierwatch.digests import canonical_json
from tierwatch.redaction import omitted
from tierwatch.vocabulary import Decision, Outcome

Attributes = dict[str, Any]


def span_name(call: ToolCall) -> str:
    return f"execute_tool {call.tool}"


def call_attributes(
    context: CallContext, source: Source, answer: GateAnswer | None = None
) -> Attributes:
    """The attributes that are known before the tool runs. A refused call needs no others."""
    call, assessment = context.call, context.assessment
    attributes = assessment.attributes.copy()
    attributes[names.SOURCE] = str(source)
    attributes[names.AGENT] = call.agent
    attributes[names.AGENT_RUN_ID] = call.run_id
    if call.user:
        attributes[names.USER] = call.user
    if call.approval_id:
        attributes[names.APPROVAL_ID] = call.approval_id
    if call.request_id:
        attributes[names.REQUEST_ID] = call.request_id
    if call.tool_call_id:
        attributes[names.TOOL_CALL_ID] = call.tool_call_id
    if call.definition_digest:
        attributes[names.DEFINITION_DIGEST] = call.definition_digest
    if call.attested:
        attributes[names.ATTESTED] = True
    real, stated = context.classification, assessment.classification
    if real is not stated and (real.reads, real.writes) != (stated.reads, stated.writes):
        safe = context.policies.ours.safe_text
        paths = {"reads": [*map(safe, real.reads)], "writes": [*map(safe, real.writes)]}
        attributes[names.REAL_PATHS] = canonical_json(paths)
    if answer is not None:
        attributes |= _answer_attributes(context, answer)
    return attributes


def intent_attributes(context: CallContext, attributes: Attributes) -> Attributes:
    """The attributes of an intent span, which reports the call even if the process dies in it."""
    intent = attributes | {names.SOURCE: str(Source.INTENT), names.OUTCOME: str(Outcome.UNKNOWN)}
    intent[names.INTENT_OF] = attributes[names.SOURCE]
    return intent | carried_attributes(carried_digests(context))


def result_text(context: CallContext, result: Any) -> str:
    assessor = context.policies.ours
    if assessor.policy.redaction.keep_bodies:
        return assessor.safe_json(result)
    return omitted(result if isinstance(result, str) else canonical_json(result))


def carried_attributes(digests: dict[str, str]) -> Attributes:
    return {names.CARRIED: canonical_json(digests)} if digests else {}


def _answer_attributes(context: CallContext, answer: GateAnswer) -> Attributes:
    safe = partial(
        context.policies.ours.safe_text, quoting=context.call.arguments, tool=context.call.tool
    )
    attributes: Attributes = {}
    if answer.risk_tier > context.classification.risk_tier:
        attributes[names.RISK_TIER] = str(answer.risk_tier)
    if answer.target:
        attributes[names.TARGET] = safe(answer.target)
    if answer.approval_id:
        attributes[names.APPROVAL_ID] = answer.approval_id
    if answer.decision is not Decision.ALLOW:
        attributes[names.OUTCOME] = str(Outcome.BLOCKED)
        attributes[names.DECISION] = str(answer.decision)
        attributes[names.REFUSAL_CODE] = answer.code
        attributes[names.REFUSAL_REASON] = safe(answer.reason)
    return attributes
