"""Our spans, beside the application's own tracing.

They join its traces through the OpenTelemetry context. They do not pass through a `Tracer`, whose
sampler, limits and off switch could each silence an audit, and whose checks of every attribute
cost more than all our own work. The application's provider gets a copy: see `mirror.py`.
"""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags

from tierwatch.export.ids import new_span_id, new_trace_id
from tierwatch.library.providers import MirrorFinder, has_global_provider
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
    # Without it, no span is copied to the application's provider.
    mirrors: MirrorFinder | None = None


class OpenSpan:
    """A span that gets its ids when it is made, so that the gate can be asked before it starts."""

    def __init__(self, tracing: Tracing, name: str, parent: SpanContext | None) -> None:
        self._tracing = tracing
        self._mirror = mirror = tracing.mirrors.find() if tracing.mirrors else None
        self._copy: trace.Span | None = None
        self.name = name
        self.parent = parent
        # The flags decide whether the application samples its spans. Ours are always recorded.
        if parent is None:
            trace_id = new_trace_id()
            flags = _SAMPLED if mirror else _root_flags(trace_id, name)
            self.context = SpanContext(trace_id, new_span_id(), False, flags)
        else:
            self.context = SpanContext(
                parent.trace_id, new_span_id(), False, parent.trace_flags, parent.trace_state
            )
        # What the application sees as the current span.
        self.current: trace.Span = NonRecordingSpan(self.context)
        if mirror is not None and not mirror.takes_ids:
            self.start_ns = time.time_ns()
            self._start_copy(mirror, {})

    def start(self, attributes: dict[str, Any]) -> None:
        self.start_ns = time.time_ns()
        if (mirror := self._mirror) is not None:
            if mirror.takes_ids:
                self._start_copy(mirror, attributes)
            elif self._copy is not None:
                self._update_copy(mirror, self._copy, attributes)

    def copy_if_missed(self) -> None:
        """For a long span, inside which the application may have set up its tracing."""
        if self._mirror is None and self._tracing.mirrors is not None:
            self._mirror = mirror = self._tracing.mirrors.find()
            if mirror is not None and mirror.takes_ids:
                self._start_copy(mirror, {})

    def record_child(self, name: str, attributes: dict[str, Any]) -> None:
        """Send a finished child span to the collector now, while this span is still open."""
        child = OpenSpan(Tracing(self._tracing.processor), name, self.context)
        child.start_ns = self.start_ns
        child._record(attributes, None, self.start_ns)

    def end(self, attributes: dict[str, Any], error: str | None = None) -> None:
        end_ns = max(time.time_ns(), self.start_ns)
        self._record(attributes, error, end_ns)
        if self._copy is not None and self._mirror is not None:
            self._update_copy(self._mirror, self._copy, attributes)
            self._mirror.end(self._copy, error, end_ns)

    def _start_copy(self, mirror: Mirror, attributes: dict[str, Any]) -> None:
        self._copied = attributes.copy()
        self._copy = mirror.start(self.name, self.context, self.parent, attributes, self.start_ns)
        if self._copy is not None:
            self.current, self.context = self._copy, self._copy.get_span_context()

    def _update_copy(self, mirror: Mirror, copy: trace.Span, attributes: dict[str, Any]) -> None:
        """Set only what is new, so that a value that the application has set meanwhile stays."""
        new = {key: value for key, value in attributes.items() if self._copied.get(key) != value}
        self._copied |= new
        mirror.update(copy, new)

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
    provider = trace.get_tracer_provider() if has_global_provider() else None
    sampler = getattr(provider, "sampler", None)
    if sampler is None or sampler.should_sample(Context(), trace_id, name).decision.is_sampled():
        return _SAMPLED
    return _UNSAMPLED
