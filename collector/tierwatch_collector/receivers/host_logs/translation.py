"""Translates the OTLP logs or traces of a coding agent (the *host*) into spans of our own.

A span's ids are computed from its record, so a record that is sent twice counts once. A tool event
goes into the trace that the hook uses for the same call id. `calls/duplicates/host_logs.py` then
finds its call there.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

from tierwatch.conventions import attributes as names
from tierwatch.conventions import stock_spans
from tierwatch.conventions.sources import LOGGED_RESULT_SCOPE, Source
from tierwatch.digests import canonical_json, digest
from tierwatch.export.otlp import Attributes, encode_request, encode_resource, encode_span
from tierwatch.hooks.hosts import CLAUDE_CODE, CODEX, Host, derived_ids
from tierwatch.vocabulary import Outcome
from tierwatch_collector.common.errors import BadBody
from tierwatch_collector.receivers.host_logs import claude_code, codex
from tierwatch_collector.receivers.host_logs.record import LogEvent, ToolEvent, UsageEvent
from tierwatch_collector.receivers.host_logs.subagents import Subagents
from tierwatch_collector.receivers.otlp.values import plain_attributes
from tierwatch_collector.receivers.otlp.wire import LogsRequest, TraceRequest

_CLAUDE_CODE_TRACER = b"com.anthropic.claude_code.tracing"
# Encoded spans, by their host and scope.
_Spans = dict[tuple[Host, str], list[bytes]]
_SUBAGENTS = Subagents()
_READERS = {CLAUDE_CODE: claude_code.read, CODEX: codex.read}
# Each front end of a host has its own `service.name`, but the hook knows them all as one agent.
_STOCK_SERVICES = {
    *("", "unknown_service", "claude-code-desktop", "codex_cli_rs", "codex_exec", "codex_tui"),
    *("codex-tui", "codex_vscode", "codex-app-server", "Codex Desktop"),
}
_CLAUDE_CODE_MARK = b"claude_code"
_KEPT_OF_RESOURCE = (names.AGENT, names.WORKSPACE, *stock_spans.ENVIRONMENT)
# A record that was broken in JSON arrives empty. As an empty span, it is rejected and counted.
_EMPTY_SPAN: bytes = TraceRequest(
    resource_spans=[{"scope_spans": [{"spans": [{}]}]}]
).SerializeToString()


def logs_to_traces(body: bytes, sender: str) -> bytes:
    try:
        request = LogsRequest.FromString(body)
    except DecodeError as error:
        raise BadBody(f"the body is not an OTLP logs request: {error}") from error
    return b"".join(_translate_logs(logs, sender) for logs in request.resource_logs)


def may_have_host_traces(body: bytes) -> bool:
    """A quick test, so that other senders' requests are not parsed twice."""
    return _CLAUDE_CODE_TRACER in body or codex.TRACE_MARK.encode() in body


def with_host_traces_translated(body: bytes) -> bytes:
    """A host's own spans repeat its log. Claude Code's are translated, and Codex's dropped."""
    try:
        request = TraceRequest.FromString(body)
    except DecodeError as error:
        raise BadBody(f"the body is not an OTLP trace request: {error}") from error
    translated = []
    for traces in request.resource_spans:
        spans: _Spans = defaultdict(list)
        for scope in traces.scope_spans:
            if scope.scope.name == _CLAUDE_CODE_TRACER:
                for span in scope.spans:
                    name = span.name.decode(errors="replace")
                    record = _as_record(span)
                    meaning = claude_code.read_span(name, record)
                    if meaning and _is_useful(meaning):
                        spans[CLAUDE_CODE, name].append(_span(CLAUDE_CODE, record, meaning))
                scope.ClearField("spans")
            elif any(codex.wrote_span(_as_record(span)) for span in scope.spans):
                scope.ClearField("spans")
        translated.append(_requests(plain_attributes(traces.resource.attributes), spans))
    return b"".join([request.SerializeToString(), *translated])


def _as_record(span: Any) -> LogEvent:
    """The span's id tells it from another with the same attributes and time."""
    attributes = plain_attributes(span.attributes) | {"span.id": span.span_id.hex()}
    return LogEvent(attributes, span.end_time_unix_nano)


def _translate_logs(logs: Any, sender: str) -> bytes:
    resource = plain_attributes(logs.resource.attributes)
    events = list(_events(logs, str(resource.get("service.name") or "")))
    # Codex does not send its records in order, so subagents are noted first.
    for host, event, record in events:
        if host is CODEX and (threads := codex.spawned(event, record)):
            _SUBAGENTS.add(sender, *threads)
    spans: _Spans = defaultdict(list)
    for host, event, record in events:
        if (meaning := _READERS[host](event, record)) and _is_useful(meaning):
            run = _SUBAGENTS.session(sender, record.text("conversation.id"))
            scope = LOGGED_RESULT_SCOPE if event == "tool_result" else host.name
            spans[host, scope].append(_span(host, record, meaning, run))
    unreadable = sum(not log.ListFields() for each in logs.scope_logs for log in each.log_records)
    return _requests(resource, spans) + _EMPTY_SPAN * unreadable


def _events(logs: Any, service: str) -> Iterator[tuple[Host, str, LogEvent]]:
    for scope in logs.scope_logs:
        from_claude_code = (
            service.startswith(CLAUDE_CODE.name) or _CLAUDE_CODE_MARK in scope.scope.name
        )
        for log in scope.log_records:
            stamped = log.time_unix_nano or log.observed_time_unix_nano
            record = LogEvent(plain_attributes(log.attributes), stamped)
            marked = from_claude_code or _CLAUDE_CODE_MARK in log.body.string_value
            host, event = _origin(record, marked)
            if host:
                yield host, event, record


def _requests(resource: dict[str, Any], spans: _Spans) -> bytes:
    service = str(resource.get("service.name") or "")
    kept = {key: resource[key] for key in _KEPT_OF_RESOURCE if resource.get(key)}

    def described(host: Host) -> bytes:
        agent = host.name if service in _STOCK_SERVICES else service
        return encode_resource(kept | {"service.name": agent})

    return b"".join(
        encode_request(described(host), spans[host, name], name) for host, name in spans
    )


def _origin(record: LogEvent, marked_as_claude_code: bool) -> tuple[Host | None, str]:
    """Any program may log an `api_request`, so something must show that it is the host's."""
    prefix, _, event = record.text("event.name").rpartition(".")
    if prefix == "codex":
        return CODEX, event
    if prefix == "claude_code" or (marked_as_claude_code and not prefix):
        return CLAUDE_CODE, event
    return None, event


def _span(host: Host, record: LogEvent, meaning: ToolEvent | UsageEvent, run: str = "") -> bytes:
    """`run` is given for a subagent, whose own thread the record names as its session."""
    session = record.text("session.id", "conversation.id")
    fingerprint = digest([record.attributes, record.stamped_ns])
    key = meaning.call_id if isinstance(meaning, ToolEvent) else ""
    is_session_usage = bool(session) and isinstance(meaning, UsageEvent)
    trace_id, parent_id = derived_ids(host, session, "" if is_session_usage else key or fingerprint)
    attributes = {
        # A run that the hook states in the same trace wins over a session.
        "session.id": run or session,
        names.USER: record.text("user.email", "user.account_uuid", "user.account_id"),
    }
    if isinstance(meaning, UsageEvent):
        name, error = f"chat {record.text('model')}", None
        attributes |= _usage_attributes(meaning, record.text("model"))
    else:
        name = f"execute_tool {meaning.tool}"
        error = meaning.error if meaning.outcome in (Outcome.ERROR, Outcome.BLOCKED) else None
        attributes |= _tool_attributes(meaning)
    end_ns = record.time_ns
    return encode_span(
        name,
        trace_id=trace_id,
        span_id=int(fingerprint[:16], 16) | 1,
        parent_id=parent_id if is_session_usage else 0,
        start_ns=max(end_ns - record.count("duration_ms") * 1_000_000, 0),
        end_ns=end_ns,
        attributes={key: value for key, value in attributes.items() if value},
        error=error,
    )


def _is_useful(meaning: ToolEvent | UsageEvent) -> bool:
    if isinstance(meaning, UsageEvent):
        return bool(meaning.input_tokens or meaning.output_tokens)
    if meaning.outcome is Outcome.UNKNOWN:
        # This event allows a call. It needs a call id to be joined to the result, and it is useful
        # only if a person agreed or if it shows the arguments.
        return bool(meaning.tool and meaning.call_id and (meaning.attested or meaning.arguments))
    return bool(meaning.tool)


def _tool_attributes(event: ToolEvent) -> Attributes:
    arguments = event.arguments
    return {
        names.OPERATION: "execute_tool",
        names.SOURCE: str(Source.HOST_LOG),
        names.TOOL_NAME: event.tool,
        names.TOOL_CALL_ID: event.call_id,
        names.ARGUMENTS: canonical_json(arguments) if isinstance(arguments, dict) else arguments,
        names.RESULT: event.result,
        names.OUTCOME: str(event.outcome),
        names.ATTESTED: event.attested,
    }


def _usage_attributes(usage: UsageEvent, model: str) -> Attributes:
    return {
        names.OPERATION: "chat",
        names.MODEL: model,
        names.PROVIDER: usage.provider,
        names.INPUT_TOKENS: usage.input_tokens,
        names.OUTPUT_TOKENS: usage.output_tokens,
        names.CACHE_READ_TOKENS: usage.cache_read_tokens,
        names.CACHE_WRITE_TOKENS: usage.cache_write_tokens,
        names.CACHE_WRITE_1H_TOKENS: usage.cache_write_1h_tokens,
        names.COST: usage.cost,
    }
