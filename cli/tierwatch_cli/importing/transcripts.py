"""Turns the calls and token usage of coding agents' transcripts into spans.

Each span goes into the trace that the hook and the host's log use for the same call or session,
where the server joins them. Its id depends only on what it says, so a second import adds nothing.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from tierwatch.conventions import attributes as names
from tierwatch.conventions.sources import TRANSCRIPT_SCOPE, Source
from tierwatch.digests import canonical_json, digest
from tierwatch.export.otlp import encode_request, encode_resource, encode_span
from tierwatch.hooks.hosts import derived_ids
from tierwatch.vocabulary import Outcome
from tierwatch_cli.importing.requests import Request, checked_size
from tierwatch_cli.importing.spans import nanoseconds
from tierwatch_cli.transcripts.history import History
from tierwatch_cli.transcripts.records import PROVIDERS, TokenUsage, TranscriptCall


def transcript_requests(history: History, agent: str) -> Iterator[Request]:
    """Without `agent`, each host's name is used, as the hook does."""
    for call in history.calls():
        yield _request(agent or call.host.name, _call_span(call))
    for usage in history.usage:
        yield _request(agent or usage.host.name, _usage_span(usage))


def _request(agent: str, span: bytes) -> Request:
    resource = encode_resource({"service.name": agent})
    return Request(checked_size(encode_request(resource, [span], TRANSCRIPT_SCOPE)), 1)


def _call_span(call: TranscriptCall) -> bytes:
    attributes = {
        names.OPERATION: "execute_tool",
        names.SOURCE: str(Source.HOST_LOG),
        names.TOOL_NAME: call.tool,
        names.TOOL_CALL_ID: "" if call.from_script else call.call_id,
        names.ARGUMENTS: call.input is not None and canonical_json(call.arguments),
        names.WORKSPACE: call.workspace,
        names.AGENT_RUN_ID: call.session,
        names.OUTCOME: str(call.outcome),
    }
    trace_id, _ = derived_ids(
        call.host, call.thread or call.session, call.call_id or digest(call.identity)
    )
    # A call that had no result at an earlier import gets a second span, which joins the first.
    ids = {"trace_id": trace_id, "span_id": _span_id([*call.identity, call.outcome])}
    error = "" if call.outcome in (Outcome.ERROR, Outcome.BLOCKED) else None
    ended_at = max(call.ended_at or call.time, call.time)
    return _span(f"execute_tool {call.tool}", call.time, ended_at, attributes, error=error, **ids)


def _usage_span(usage: TokenUsage) -> bytes:
    attributes = {
        names.OPERATION: "chat",
        names.AGENT_RUN_ID: usage.session,
        names.MODEL: usage.model,
        names.PROVIDER: PROVIDERS[usage.host],
        names.INPUT_TOKENS: usage.input_tokens,
        names.OUTPUT_TOKENS: usage.output_tokens,
        names.CACHE_READ_TOKENS: usage.cache_read_tokens,
        names.CACHE_WRITE_TOKENS: usage.cache_write_tokens,
        names.CACHE_WRITE_1H_TOKENS: usage.cache_write_1h_tokens,
    }
    trace_id, parent_id = derived_ids(usage.host, usage.thread or usage.session, "")
    ids = {"trace_id": trace_id, "parent_id": parent_id, "span_id": _span_id(usage.identity)}
    return _span(f"chat {usage.model}", usage.time, usage.time, attributes, **ids)


def _span(
    name: str, start: datetime, end: datetime, attributes: dict[str, Any], **fields: Any
) -> bytes:
    stated = {key: value for key, value in attributes.items() if value}
    return encode_span(
        name, start_ns=nanoseconds(start), end_ns=nanoseconds(end), attributes=stated, **fields
    )


def _span_id(identity: Any) -> int:
    return int(digest(identity)[:16], 16) | 1
