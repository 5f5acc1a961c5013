"""Turns decoded spans of any convention into redacted rows of the `spans` table."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.conventions import attributes as ours
from tierwatch.conventions import stock_spans
from tierwatch.conventions.arguments import parse_json
from tierwatch.policy.teams import UNVERIFIED_PREFIX
from tierwatch_collector.common.clock import END_OF_TIME, microseconds
from tierwatch_collector.common.columns import (
    EMPTY,
    TIME,
    Columns,
    Mask,
    Rows,
    among,
    filled,
    first_filled,
    map_distinct,
    to_text,
    where,
)
from tierwatch_collector.common.errors import TooLarge
from tierwatch_collector.ingest.attributes import Attributes
from tierwatch_collector.ingest.compiled_policy import CompiledPolicy
from tierwatch_collector.ingest.error_texts import error_redactors, redact_rows, secret_redactors
from tierwatch_collector.ingest.events import Events
from tierwatch_collector.ingest.redaction import ColumnRedactor
from tierwatch_collector.ingest.tool_columns import tool_columns
from tierwatch_collector.ingest.usage_columns import usage_columns
from tierwatch_collector.receivers.consumer import Sender
from tierwatch_collector.receivers.limits import MAX_REPEATED_RESOURCE_BYTES
from tierwatch_collector.receivers.otlp.decode import Decoded, is_id

_BODIES = {
    *stock_spans.ARGUMENTS,
    *stock_spans.RESULT,
    stock_spans.METADATA,
    stock_spans.ADK_PROMPT,
    ours.CARRIED,
    ours.AMOUNTS,
}
_RUN_STATES = ("started", "ok", "error")


def normalise(
    decoded: Decoded,
    senders: Sequence[Sender],
    received_at: datetime,
    compiled: CompiledPolicy,
    needs_token: Callable[[str], bool] | None = None,
) -> pa.Table:
    """`needs_token` says which agents' names an anonymous sender may not use."""
    redaction = compiled.redaction
    attributes = Attributes(decoded.spans.field("attributes"), redaction, _BODIES)
    resource = _resource_columns(decoded, redaction)
    events = Events(decoded.spans, redaction, _BODIES)

    columns = _span_columns(decoded, received_at, redaction)
    columns |= _identity_columns(attributes, resource, redaction)
    token_agent = pa.array([sender.agent for sender in senders]).take(decoded.request)
    columns["agent"] = first_filled(token_agent, columns["agent"])
    for name, redact in (("user", redaction.identity), ("environment", redaction.label)):
        if any(bound := [redact(getattr(sender, name)) for sender in senders]):
            columns[name] = first_filled(pa.array(bound).take(decoded.request), columns[name])
    columns["service"] = resource["service"]
    columns |= usage_columns(attributes, columns["time"], compiled.prices)
    call_id = _from_metadata(attributes, "lc_tool_call_id", redaction.identity)
    known = columns | {"workspace": resource["workspace"], "tool_call_id": call_id}
    columns |= tool_columns(attributes, known, events, compiled)

    true_arguments = columns.pop("true_arguments")
    if redactors := error_redactors(columns, true_arguments, redaction):
        messages = to_text(decoded.spans.field("status").field("message"))
        columns["error"] = redact_rows(messages, columns["error"], redactors)
        attributes.redact_errors(redactors)
        events.redact_errors(redactors)
    if redactors := secret_redactors(columns, true_arguments, redaction):
        columns["name"] = redact_rows(columns["name"], columns["name"], redactors)
        attributes.redact_rest(redactors)
        events.redact_rest(redactors)
    run_state = attributes.label(ours.RUN_STATE)
    columns |= {
        "vouched": pa.array(filled(token_agent)),
        "imported": pa.array([sender.imported for sender in senders]).take(decoded.request),
        "run_state": where(among(run_state, _RUN_STATES), run_state, EMPTY),
        "policy_version": pa.repeat(compiled.version, len(decoded.spans)),
        "resource": resource["resource"],
        "events": events.as_json(),
        "attributes": attributes.rest(),
    }
    if needs_token and any(anonymous := [sender.anonymous for sender in senders]):
        # This comes last, so that the call was checked against the named agent's own limits.
        columns |= _unverified(columns, np.take(anonymous, decoded.request), needs_token)
    # ClickHouse fills in an absent column faster than it reads a column of nulls.
    return pa.table({name: c for name, c in columns.items() if c.null_count < len(c)})


def _unverified(columns: Columns, anonymous: Mask, needs_token: Callable[[str], bool]) -> Columns:
    """Keeps the spans, under a name that no team owns. A span with no agent goes by its service."""

    def marked(name: str) -> str:
        return UNVERIFIED_PREFIX + name if needs_token(name) else name

    return {
        name: where(anonymous, map_distinct(columns[name], marked), columns[name])
        for name in ("agent", "service")
    }


def _span_columns(decoded: Decoded, received_at: datetime, redaction: ColumnRedactor) -> Columns:
    spans, status = decoded.spans, decoded.spans.field("status")

    def time(field: str, otherwise: Rows | int) -> Rows:
        """A span with a missing or impossible time is still stored, with `otherwise`."""
        stated = (np.asarray(spans.field(field)) // 1000).astype(np.int64)
        return np.where((stated > 0) & (stated < microseconds(END_OF_TIME)), stated, otherwise)

    start = time("start_time_unix_nano", time("end_time_unix_nano", microseconds(received_at)))
    parent = spans.field("parent_span_id")
    scopes = map_distinct(to_text(decoded.scopes.field("name")), redaction.built_in.name)
    return {
        "trace_id": spans.field("trace_id").cast(pa.binary(16)),
        "span_id": spans.field("span_id").cast(pa.binary(8)),
        "parent_span_id": where(is_id(parent, 8), parent, bytes(8)).cast(pa.binary(8)),
        "time": pa.array(start, TIME),
        "ended_at": pa.array(np.maximum(start, time("end_time_unix_nano", start)), TIME),
        "name": map_distinct(to_text(spans.field("name")), redaction.name),
        "span_kind": pa.array(np.clip(np.asarray(spans.field("kind")), 0, 5), pa.int8()),
        "status_code": pa.array(np.clip(np.asarray(status.field("code")), 0, 2), pa.int8()),
        "error": map_distinct(to_text(status.field("message")), redaction.text),
        "scope": scopes.take(decoded.scope),
    }


def _resource_columns(decoded: Decoded, redaction: ColumnRedactor) -> Columns:
    attributes = Attributes(decoded.resources.field("attributes"), redaction, _BODIES)
    columns = {
        "service": attributes.label("service.name").fill_null("unknown_service"),
        "agent": attributes.label(ours.AGENT, taking=False),
        "agent_run_id": attributes.identity(ours.AGENT_RUN_ID, taking=False),
        "user": attributes.identity(*stock_spans.USER, taking=False),
        "environment": attributes.label(*stock_spans.ENVIRONMENT),
        "workspace": attributes.label(ours.WORKSPACE, taking=False),
    }
    columns["resource"] = pa.array(
        [json.dumps(dict(pairs)) for pairs in attributes.rest().to_pylist()]
    )
    sizes = sum(np.asarray(pc.binary_length(c).fill_null(0), np.int64) for c in columns.values())
    if np.take(sizes, decoded.resource).sum() > MAX_REPEATED_RESOURCE_BYTES:
        limit = MAX_REPEATED_RESOURCE_BYTES >> 20
        raise TooLarge(f"the resource, once for each of its spans, comes to over {limit} MiB")
    return {name: column.take(decoded.resource) for name, column in columns.items()}


def _identity_columns(
    attributes: Attributes, resource: Columns, redaction: ColumnRedactor
) -> Columns:
    agent = attributes.label(*stock_spans.AGENT)
    agent = where(among(agent, stock_spans.PLACEHOLDER_AGENTS), EMPTY, agent)
    session_keys = filter(stock_spans.USERS_SESSION_KEY.fullmatch, sorted(attributes.keys))
    return {
        "agent": first_filled(
            agent, _from_metadata(attributes, "lc_agent_name", redaction.label), resource["agent"]
        ),
        "agent_run_id": first_filled(
            attributes.identity(ours.AGENT_RUN_ID), resource["agent_run_id"]
        ),
        "session_id": attributes.identity(*stock_spans.SESSION, *session_keys),
        "user": first_filled(attributes.identity(*stock_spans.USER), resource["user"]),
        "environment": first_filled(
            attributes.label(*stock_spans.ENVIRONMENT), resource["environment"]
        ),
    }


def _from_metadata(attributes: Attributes, key: str, redact: Callable[[str], str]) -> pa.Array:
    metadata = attributes.raw(stock_spans.METADATA)
    if metadata.null_count == len(metadata):
        return metadata
    found = pc.extract_regex(metadata, rf'"{key}":\s*(?P<quoted>"(?:[^"\\]|\\.)*")')
    return map_distinct(pc.struct_field(found, 0), lambda text: redact(parse_json(text)))
