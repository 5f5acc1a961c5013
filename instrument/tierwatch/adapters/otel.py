"""Tags for an existing set-up: `TaggingProcessor(BatchSpanProcessor(exporter))`."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from tierwatch.adapters._shared import log
from tierwatch.classifier import canonical_tool_name
from tierwatch.conventions import attributes as names
from tierwatch.conventions import tool_spans
from tierwatch.decision.toolcall import ToolCall
from tierwatch.library.runtime import current_policies
from tierwatch.library.scope import current_scope

_TAGS = (
    names.TOOL_NAME,
    names.RISK_TIER,
    names.TARGET,
    names.REPOSITORY,
    names.BASIS,
    names.PROVISIONAL,
)


class TaggingProcessor(SpanProcessor):
    """Hands `processor` every span, and each tool span as a copy with tierwatch's attributes.

    It wraps, because instrumenters set the arguments last, and a span that has ended is read-only.
    """

    def __init__(self, processor: SpanProcessor) -> None:
        self._processor = processor

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        self._processor.on_start(span, parent_context)

    def on_end(self, span: ReadableSpan) -> None:
        try:
            span = _tagged(span)
        except Exception:
            log.exception("tierwatch could not tag a span, and passes it on as it is")
        self._processor.on_end(span)

    def shutdown(self) -> None:
        self._processor.shutdown()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._processor.force_flush(timeout_millis)


def _tagged(span: ReadableSpan) -> ReadableSpan:
    given = span.attributes or {}
    marked = any(given.get(key) == value for key, value in tool_spans.TOOL_MARKERS.items())
    if names.SOURCE in given or not (marked or _first(given, tool_spans.TOOL_ONLY)):
        return span
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource,
        _tags(span, given) | dict(given),
        span.events,
        span.links,
        span.kind,
        status=span.status,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def _tags(span: ReadableSpan, given: Mapping[str, Any]) -> dict[str, Any]:
    tool = _first(given, tool_spans.TOOL_NAME) or span.name.rpartition(" ")[2]
    in_events = (
        _first(event.attributes or {}, (tool_spans.ARGUMENTS_EVENT_KEY,))
        for event in span.events
        if event.name == tool_spans.ARGUMENTS_EVENT
    )
    text = _first(given, tool_spans.ARGUMENTS) or next(in_events, None)
    arguments, cut_short = tool_spans.parse_arguments(text)
    call = ToolCall(canonical_tool_name(tool), arguments, cut_short=cut_short)
    found = current_policies().ours.assess(call)
    scope = current_scope()
    tags = {name: found.attributes.get(name) for name in _TAGS} | {
        names.AGENT_RUN_ID: scope.run_id or _first(given, tool_spans.SESSION),
        names.APPROVAL_ID: scope.approval_id,
    }
    return {name: value for name, value in tags.items() if value}


def _first(given: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((str(given[key]) for key in keys if given.get(key)), None)
