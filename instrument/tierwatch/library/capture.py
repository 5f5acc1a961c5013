"""Keeps spans in the process, for tests that have no server."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Unpack

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from tierwatch.api.transport import DEFAULT_URL, Transport, Unreachable
from tierwatch.decision.gate_client import GateClient
from tierwatch.library.mirror import status_of
from tierwatch.library.runtime import Runtime, describe_resource, install
from tierwatch.library.settings import Options, read_settings
from tierwatch.library.tracing import OpenSpan


@contextmanager
def capture(
    gate: GateClient | None = None, **options: Unpack[Options]
) -> Iterator[list[ReadableSpan]]:
    """Collect the spans that end inside. Nothing is sent or spooled, and `gate` is the gate."""
    settings, spans = read_settings(options), list[ReadableSpan]()
    gate = gate or GateClient(_NoServer(DEFAULT_URL))
    previous = install(Runtime(settings, _Collect(spans, describe_resource(settings)), gate))
    try:
        yield spans
    finally:
        install(previous)


class _Collect:
    def __init__(self, spans: list[ReadableSpan], resource: Resource) -> None:
        self._spans = spans
        self._resource = resource

    def on_end(
        self, span: OpenSpan, attributes: dict[str, Any], error: str | None, end_ns: int
    ) -> None:
        finished = ReadableSpan(
            span.name,
            span.context,
            span.parent,
            self._resource,
            attributes,
            status=status_of(error),
            start_time=span.start_ns,
            end_time=end_ns,
            instrumentation_scope=InstrumentationScope("tierwatch"),
        )
        self._spans.append(finished)

    def force_flush(self, timeout_millis: int) -> bool:
        return True


class _NoServer(Transport):
    def request(self, *args: Any, **kwargs: Any) -> bytes:
        raise Unreachable("there is no server while spans are captured")
