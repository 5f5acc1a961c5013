"""Adds tags to existing tracing: `TaggingProcessor(BatchSpanProcessor(exporter))`."""

import json
import re
from collections.abc import Mapping
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from tierwatch.classifier import canonical_tool_name
from tierwatch.conventions import attributes as names
from tierwatch.conventions import stock_spans
from tierwatch.conventions.arguments import parse_arguments
from tierwatch.decision.jsonable import to_jsonable
from tierwatch.decision.toolcall import ToolCall
from tierwatch.library.runtime import current_policies
from tierwatch.library.scope import current_scope
from tierwatch.log import logger

_TAGS = (
    names.TOOL_NAME,
    names.RISK_TIER,
    names.TARGET,
    names.REPOSITORY,
    names.BASIS,
    names.PROVISIONAL,
)


class TaggingProcessor(SpanProcessor):
    """Passes every span on to `processor`. A tool span is copied, and gets tierwatch's attributes.

    A copy is needed because instrumenters set the arguments last, and an ended span is read-only.
    """

    def __init__(self, processor: SpanProcessor) -> None:
        self._processor = processor

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        self._processor.on_start(span, parent_context)

    def on_end(self, span: ReadableSpan) -> None:
        try:
            span = _tagged(span)
        except Exception:
            logger().exception("tierwatch could not tag a span, and passes it on as it is")
        self._processor.on_end(span)

    def shutdown(self) -> None:
        self._processor.shutdown()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._processor.force_flush(timeout_millis)


def _tagged(span: ReadableSpan) -> ReadableSpan:
    given = span.attributes or {}
    if names.SOURCE in given or not stock_spans.is_tool_call(
        lambda *keys: any(map(given.get, keys)),
        lambda key, value: given.get(key) == value,
        lambda pattern: bool(re.search(pattern, span.name)),
    ):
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
    tool = _first(given, stock_spans.TOOL_NAME) or stock_spans.tool_in_span_name(span.name)
    in_events = (
        _first(event.attributes or {}, (stock_spans.ARGUMENTS_EVENT_KEY,))
        for event in reversed(span.events)
        if event.name == stock_spans.ARGUMENTS_EVENT
    )
    text = _first(given, stock_spans.ARGUMENTS) or next(filter(None, in_events), None)
    if _first(given, stock_spans.EMPTY_WHEN_HIDDEN) == text == "{}":
        text = None
    arguments, cut_short = parse_arguments(text)
    call = ToolCall(canonical_tool_name(tool), arguments, cut_short=cut_short)
    found = current_policies().ours.assess(call)
    scope = current_scope()
    tags = {name: found.attributes.get(name) for name in _TAGS} | {
        names.AGENT_RUN_ID: scope.run_id or _first(given, stock_spans.SESSION),
        names.APPROVAL_ID: scope.approval_id,
    }
    return {name: value for name, value in tags.items() if value}


def _first(given: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    """A value that is not text is given as JSON, as the collector reads it."""
    value = next((given[key] for key in keys if given.get(key)), None)
    return value if value is None or isinstance(value, str) else json.dumps(to_jsonable(value))
