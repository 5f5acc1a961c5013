"""OTLP requests of a size that the server accepts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

USUAL_BYTES = 4 * 2**20
_MOST_BYTES = 20 * 2**20
_MOST_SPANS = 5_000


class Request(NamedTuple):
    body: bytes
    spans: int


def checked_size(body: bytes) -> bytes:
    if len(body) > _MOST_BYTES:
        raise ValueError(f"one span takes {len(body):,} bytes, and the limit is 20 MiB")
    return body


def split(body: bytes) -> Iterator[Request]:
    """Yield the request unchanged if it is small enough, and otherwise in smaller parts."""
    resources = ExportTraceServiceRequest.FromString(body).resource_spans
    scopes = [(each.resource, scope) for each in resources for scope in each.scope_spans]
    whole = Request(body, sum(len(scope.spans) for _, scope in scopes))
    if len(body) <= USUAL_BYTES and whole.spans <= _MOST_SPANS:
        yield whole
        return
    for resource, scope in scopes:
        yield from _halved(resource, scope.scope, scope.spans)


def _halved(
    resource: Resource, scope: InstrumentationScope, spans: Sequence[Span]
) -> Iterator[Request]:
    if len(spans) <= _MOST_SPANS:
        request = ExportTraceServiceRequest()
        request.resource_spans.add(resource=resource).scope_spans.add(scope=scope, spans=spans)
        body = request.SerializeToString()
        if len(body) <= USUAL_BYTES or len(spans) <= 1:
            yield Request(checked_size(body), len(spans))
            return
    yield from _halved(resource, scope, spans[: len(spans) // 2])
    yield from _halved(resource, scope, spans[len(spans) // 2 :])


def joined(requests: Iterable[Request]) -> Iterator[Request]:
    """Join small requests into larger ones. Protobuf messages join by concatenation."""
    bodies, size, spans = list[bytes](), 0, 0
    for request in requests:
        if spans and (
            size + len(request.body) > USUAL_BYTES or spans + request.spans > _MOST_SPANS
        ):
            yield Request(b"".join(bodies), spans)
            bodies, size, spans = [], 0, 0
        bodies.append(request.body)
        size, spans = size + len(request.body), spans + request.spans
    if spans:
        yield Request(b"".join(bodies), spans)
