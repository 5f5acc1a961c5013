"""The columns that only tool spans have."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.conventions import attributes as ours
from tierwatch.conventions import stock_spans
from tierwatch.conventions.arguments import HIDDEN, json_object, parse_arguments
from tierwatch.conventions.sources import Source
from tierwatch.decision.checks.carried import carried_paths, carried_values
from tierwatch.digests import canonical_json
from tierwatch.redaction import was_altered
from tierwatch.vocabulary import Decision, Outcome
from tierwatch_collector.common.columns import (
    EMPTY,
    Columns,
    Mask,
    among,
    filled,
    first_filled,
    map_distinct,
    mask,
    spread,
    where,
)
from tierwatch_collector.ingest.answers import approved_fingerprints
from tierwatch_collector.ingest.attributes import Attributes
from tierwatch_collector.ingest.compiled_policy import CompiledPolicy
from tierwatch_collector.ingest.events import Events
from tierwatch_collector.ingest.payloads import announced_call, parse_result
from tierwatch_collector.ingest.stock_outcomes import stock_outcomes

_CLAIMABLE_SOURCES = set(Source) - {Source.GATE, Source.FRAMEWORK}
# These attributes are in the order of the fields of `ReportedCall`.
_CLAIMS = (
    *(ours.RISK_TIER, ours.BASIS, ours.DECLARED_TIER, ours.PROVISIONAL, ours.ARGUMENTS_DIGEST),
    *(ours.ANNOTATIONS, ours.REAL_PATHS, ours.EFFECT_DIGESTS, ours.TARGET_DIGEST),
)
_RAW_CLAIMS = (ours.AMOUNTS, ours.SCRIPTS, ours.TARGET, ours.REPOSITORY)


def _find_tool_spans(attributes: Attributes, names: pa.Array) -> Mask:
    def has_value(key: str, value: str) -> Mask | bool:
        return key in attributes.keys and among(attributes.label(key, taking=False), [value])

    def is_named(pattern: str) -> Mask:
        return mask(pc.match_substring_regex(names, pattern))

    return np.asarray(stock_spans.is_tool_call(attributes.has, has_value, is_named))


def tool_columns(
    attributes: Attributes, known: Columns, events: Events, compiled: CompiledPolicy
) -> Columns:
    """`known` has the columns that were read from the span's own fields and its resource.

    The column `true_arguments` is not redacted, and must not be stored.
    """
    is_tool = _find_tool_spans(attributes, known["name"])
    in_name = map_distinct(known["name"], stock_spans.tool_in_span_name)
    tool = first_filled(attributes.label(*stock_spans.TOOL_NAME, only=is_tool), in_name)
    arguments = _arguments(attributes, events, is_tool)
    guess = stock_outcomes(attributes, events, known, is_tool, filled(arguments))
    outcome = _outcome_columns(attributes, is_tool, *guess)
    is_request, tool, arguments = _with_requests(
        attributes, known["name"], is_tool, tool, arguments
    )

    is_reported = is_tool | is_request
    reported = (
        tool,
        arguments,
        _agent_for_profiles(known, compiled),
        known["environment"],
        pc.coalesce(attributes.label(ours.WORKSPACE), known["workspace"]),
        *(attributes.label(key, only=is_tool) for key in _CLAIMS),
        *(attributes.raw(key, only=is_tool, taking=True) for key in _RAW_CLAIMS),
        pa.array(among(outcome["layer"], [Source.HOST_LOG])),
    )
    reports = zip(*(_as_list(column, is_reported) for column in reported), strict=True)
    columns = compiled.call_classifier.columns(reports, is_reported)

    call_id = attributes.identity(*stock_spans.TOOL_CALL_ID, only=is_tool)
    call_id = where(among(call_id, [stock_spans.PLACEHOLDER_CALL_ID]), None, call_id)
    approved = approved_fingerprints(attributes, is_tool)
    attested = among(attributes.label(ours.ATTESTED, only=is_tool), ["true"]) | filled(approved)
    columns |= outcome
    return columns | {
        "true_arguments": arguments,
        "kind": where(is_request, "request", where(is_tool, "tool", known["kind"])),
        "tool_call_id": first_filled(approved, call_id, known["tool_call_id"]),
        "approval_id": attributes.label(ours.APPROVAL_ID, only=is_tool),
        "request_id": attributes.identity(ours.REQUEST_ID, only=is_tool),
        "definition_digest": attributes.label(ours.DEFINITION_DIGEST, only=is_tool),
        "attested": pa.array(attested),
        "scope": first_filled(attributes.label(ours.INTENT_OF, only=is_tool), known["scope"]),
        "carried": _carried(attributes, columns["tool_name"], arguments, is_tool, compiled),
    }


def _agent_for_profiles(known: Columns, compiled: CompiledPolicy) -> pa.Array:
    """A span is classified alone, so a name that only its parent has chooses no profile."""
    if not compiled.policy.profiles:
        return pa.nulls(len(known["agent"]), pa.string())
    return first_filled(known["agent"], known["service"])


def _arguments(attributes: Attributes, events: Events, is_tool: Mask) -> pa.Array:
    arguments = attributes.raw(*stock_spans.ARGUMENTS, only=is_tool, taking=True)
    may_be_hidden = is_tool & attributes.has(*stock_spans.EMPTY_WHEN_HIDDEN)
    if may_be_hidden.any():
        arguments = where(may_be_hidden & among(arguments, ["{}"]), None, arguments)
    return pc.coalesce(arguments, events.arguments())


def _as_list(column: pa.Array, chosen: Mask) -> list[str | None]:
    absent = column.null_count == len(column)
    return [None] * int(chosen.sum()) if absent else list(column.filter(chosen).to_pylist())


def _with_requests(
    attributes: Attributes, name: pa.Array, is_tool: Mask, tool: pa.Array, arguments: pa.Array
) -> tuple[Mask, pa.Array, pa.Array]:
    """Reads the call that a *request* span announces: LangGraph's `tools` node, above a tool span.

    OpenInference writes a single argument without its key, so only the request span has the key.
    """
    is_request = among(name, ["tools"]) & ~is_tool & attributes.has("input.value")
    if not is_request.any():
        return is_request, tool, arguments
    calls = list(map(announced_call, attributes.raw("input.value").filter(is_request).to_pylist()))
    is_request[is_request] = [call is not None for call in calls]
    tools, texts = (
        spread(pa.array([call[part] for call in calls if call], pa.string()), is_request)
        for part in (0, 1)
    )
    return is_request, pc.coalesce(tools, tool), pc.coalesce(texts, arguments)


def _outcome_columns(
    attributes: Attributes, is_tool: Mask, guessed: pa.Array, held: pa.Array
) -> Columns:
    stated = attributes.label(ours.OUTCOME, only=is_tool)
    is_ours = among(stated, Outcome)
    source = attributes.label(ours.SOURCE, only=is_tool)
    source = where(among(source, _CLAIMABLE_SOURCES), source, Source.LIBRARY.value)
    decision = attributes.label(ours.DECISION, only=is_tool)
    refused = among(stated, [Outcome.BLOCKED]) & among(
        decision, [Decision.DENY, Decision.NEEDS_APPROVAL]
    )
    return {
        "outcome": where(is_ours, stated, guessed),
        "layer": where(is_ours, source, EMPTY),
        "refusal_decision": where(refused, decision, held),
        # A call that ran can have these too: an observing hook knows zones that the server lacks.
        "refusal_code": attributes.label(ours.REFUSAL_CODE, only=is_ours),
        "refusal_reason": attributes.text(ours.REFUSAL_REASON, only=is_ours),
    }


def _carried(
    attributes: Attributes,
    tool: pa.Array,
    arguments: pa.Array,
    is_tool: Mask,
    compiled: CompiledPolicy,
) -> pa.Array:
    """Digests of the values that sequences compare. A value that was not captured is left out."""
    sent = attributes.raw(ours.CARRIED, only=is_tool, taking=True)
    policy = compiled.policy
    paths = {name: carried_paths(name, policy) for name in tool.unique().to_pylist()}
    chosen = is_tool & among(tool, [name for name in paths if paths[name]])
    if not chosen.any():
        return pa.nulls(len(tool), pa.string())

    def digests(name: str, sent: str | None, arguments: str | None, result: str | None) -> str:
        texts = {"arguments": arguments, "result": result}
        whole = {part for part, text in texts.items() if text and text not in HIDDEN}
        parsed = parse_arguments(arguments)[0], parse_result(result or "")
        if not isinstance(parsed[0], dict):
            whole.discard("arguments")
        found = carried_values([p for p in paths[name] if p.partition(".")[0] in whole], *parsed)
        # The library digests before it redacts, so its digest is used for a text that was altered.
        seen = {p: d for p, d in found.items() if not was_altered(texts[p.partition(".")[0]] or "")}
        claimed = {
            p: d[:32] for p, d in json_object(sent).items() if p in paths[name] and _is_digest(d)
        }
        return canonical_json(claimed | seen)

    result = attributes.raw(*stock_spans.RESULT)
    rows = (column.filter(chosen).to_pylist() for column in (tool, sent, arguments, result))
    return spread(pa.array(map(digests, *rows), pa.string()), chosen)


def _is_digest(value: object) -> bool:
    return isinstance(value, str) and not value.strip("0123456789abcdef")
