"""Our spans, beside the application's own tracing.

They join its traces through the OpenTelemetry context. They do not pass through a `Tracer`, whose
sampler, limits and off switch could each silence an audit, and whose checks of every attribute
cost more than all our own work.
"""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags

from tierwatch.export.ids import new_span_id, new_trace_id
from tierwatch.log import logger

if TYPE_CHECKING:
    from tierwatch.library.mirror import Mirror


_SAMPLED, _UNSAMPLED = TraceFlags(TraceFlags.SAMPLED), TraceFlags(TraceFlags.DEFAULT)


class Processor(Protocol):
    """Where spans go when they end."""

    def on_end(
        self, span: OpenSpan, attributes: dict[str, Any], error: str | None, end_ns: int
    ) -> None: ...

    def force_flush(self, timeout_millis: int) -> bool: ...


class Tracing(NamedTuple):
    processor: Processor
    mirror: Mirror | None = None


class OpenSpan:
    """A span that gets its ids when it is made, so that the gate can be asked before it starts."""

    __slots__ = ("_copy", "_tracing", "context", "current", "name", "parent", "start_ns")

    def __init__(self, tracing: Tracing, name: str, parent: SpanContext | None) -> None:
        self._tracing = tracing
        self._copy: trace.Span | None = None
        self.name = name
        self.parent = parent
        # The flags decide whether the application samples its spans. Ours are always recorded.
        if parent is None:
            trace_id = new_trace_id()
            self.context = SpanContext(trace_id, new_span_id(), False, _root_flags(trace_id, name))
        else:
            self.context = SpanContext(
                parent.trace_id, new_span_id(), False, parent.trace_flags, parent.trace_state
            )
        # What the application sees as the current span.
        self.current: trace.Span = NonRecordingSpan(self.context)

    def start(self, attributes: dict[str, Any]) -> None:
        self.start_ns = time.time_ns()
        if (mirror := self._tracing.mirror) is not None:
            self._copy = mirror.start(
                self.name, self.context, self.parent, attributes, self.start_ns
            )
            self.current = self._copy or self.current

    def record_child(self, name: str, attributes: dict[str, Any]) -> None:
        """Send a finished child span to the collector now, while this span is still open."""
        child = OpenSpan(self._tracing, name, self.context)
        child.start_ns = self.start_ns
        child._record(attributes, None, self.start_ns)

    def end(self, attributes: dict[str, Any], error: str | None = None) -> None:
        end_ns = max(time.time_ns(), self.start_ns)
        self._record(attributes, error, end_ns)
        if self._copy is not None and self._tracing.mirror is not None:
            self._tracing.mirror.end(self._copy, attributes, error, end_ns)

    def _record(self, attributes: dict[str, Any], error: str | None, end_ns: int) -> None:
        try:
            self._tracing.processor.on_end(self, attributes, error, end_ns)
        except Exception:
            logger().exception("tierwatch failed to record a span")


def current_parent() -> SpanContext | None:
    context = trace.get_current_span().get_span_context()
    return context if context.is_valid else None


def _root_flags(trace_id: int, name: str) -> TraceFlags:
    """Sample a new trace as the application's own sampler would."""
    sampler = getattr(trace.get_tracer_provider(), "sampler", None)
    if sampler is None or sampler.should_sample(Context(), trace_id, name).decision.is_sampled():
        return _SAMPLED
    return _UNSAMPLED
