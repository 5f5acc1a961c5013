"""Copies of our spans, with the same ids, in the application's own tracer provider."""

import copy
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Tracer, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace import NonRecordingSpan, SpanContext, Status, StatusCode

from tierwatch.log import logger

Values = dict[str, Any]  # A span's attributes.


class Mirror:
    """The provider's sampler and limits apply to the copies, and its failures harm no call."""

    def __init__(self, provider: TracerProvider) -> None:
        self._tracer = provider.get_tracer("tierwatch")

    def start(
        self, name: str, ids: SpanContext, parent: SpanContext | None, values: Values, start_ns: int
    ) -> trace.Span | None:
        if not isinstance(self._tracer, Tracer):  # The SDK is switched off.
            return None
        try:
            tracer, context = copy.copy(self._tracer), Context()
            tracer.id_generator = _GivenIds(ids)
            if parent is not None:
                context = trace.set_span_in_context(NonRecordingSpan(parent))
            copied = tracer.start_span(
                name, context, attributes=_all_encodable(values), start_time=start_ns
            )
            return copied if copied.get_span_context().span_id == ids.span_id else None
        except Exception:
            logger().exception("The tracer provider failed to start a span of tierwatch")
            return None

    def end(self, copied: trace.Span, attributes: Values, error: str | None, end_ns: int) -> None:
        try:
            if copied.is_recording():
                copied.set_attributes(_all_encodable(attributes))
                copied.set_status(status_of(error))
                copied.end(end_ns)
        except Exception:
            logger().exception("The tracer provider failed to end a span of tierwatch")


def status_of(error: str | None) -> Status:
    return Status() if error is None else Status(StatusCode.ERROR, _encodable(error))


class _GivenIds(IdGenerator):
    def __init__(self, context: SpanContext) -> None:
        self._context = context

    def generate_trace_id(self) -> int:
        return self._context.trace_id

    def generate_span_id(self) -> int:
        return self._context.span_id


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


def _all_encodable(attributes: Values) -> Values:
    """One lone surrogate would fail the whole batch in a stock exporter."""
    return {
        key: _encodable(value) if isinstance(value, str) else value
        for key, value in attributes.items()
    }
