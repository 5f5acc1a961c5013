"""Copies of our spans in the application's own tracer provider.

A copy has the same ids as its original, so a span that is started inside a tool has its parent in
the application's back end and in ours. The SDK's tracer is given our ids. A vendor's tracer cannot
be given any, so its copy starts first, and the original takes the ids that the vendor chose.
"""

import copy
from collections.abc import Callable
from typing import Any

from opentelemetry import context as otel_context
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Tracer
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace import NonRecordingSpan, SpanContext, Status, StatusCode

from tierwatch.conventions.sources import MIRROR_SCOPE
from tierwatch.decision.context import Policies
from tierwatch.library.mirror_redaction import copied_attributes, copied_text, encodable
from tierwatch.log import logger

Values = dict[str, Any]  # A span's attributes.


class Mirror:
    """The provider's sampler and limits apply to the copies, and its failures harm no call."""

    def __init__(self, provider: trace.TracerProvider, policies: Callable[[], Policies]) -> None:
        self._tracer = provider.get_tracer(MIRROR_SCOPE)
        self._policies = policies
        # `isinstance` would also accept a vendor's proxy around the SDK's tracer.
        self.takes_ids = type(self._tracer) is Tracer

    def start(
        self, name: str, ids: SpanContext, parent: SpanContext | None, values: Values, start_ns: int
    ) -> trace.Span | None:
        """Returns None if the provider made no span of its own, as when it is switched off."""
        try:
            tracer: Any = self._tracer
            if self.takes_ids:
                tracer = copy.copy(tracer)
                tracer.id_generator = _GivenIds(ids)
            attributes = copied_attributes(values, self._policies())
            copied: trace.Span = tracer.start_span(
                encodable(name), _context_of(parent), attributes=attributes, start_time=start_ns
            )
            made = copied.get_span_context()
            return copied if made.is_valid and not (parent and made[:2] == parent[:2]) else None
        except Exception:
            logger().exception("The tracer provider failed to start a span of tierwatch")
            return None

    def update(self, copied: trace.Span, values: Values) -> None:
        try:
            if copied.is_recording():
                copied.set_attributes(copied_attributes(values, self._policies()))
        except Exception:
            logger().exception("The tracer provider failed to tag a span of tierwatch")

    def end(self, copied: trace.Span, error: str | None, end_ns: int) -> None:
        try:
            if copied.is_recording():
                if error is not None:
                    copied.set_status(status_of(copied_text(error, self._policies())))
                copied.end(end_ns)
        except Exception:
            logger().exception("The tracer provider failed to end a span of tierwatch")


def status_of(error: str | None) -> Status:
    return Status() if error is None else Status(StatusCode.ERROR, encodable(error))


def _context_of(parent: SpanContext | None) -> Context:
    """The current context, whose baggage and span the provider's processors may read."""
    if parent is None or trace.get_current_span().get_span_context() == parent:
        return otel_context.get_current()
    return trace.set_span_in_context(NonRecordingSpan(parent))


class _GivenIds(IdGenerator):
    def __init__(self, context: SpanContext) -> None:
        self._context = context

    def generate_trace_id(self) -> int:
        return self._context.trace_id

    def generate_span_id(self) -> int:
        return self._context.span_id
