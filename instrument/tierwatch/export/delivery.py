"""Posts one batch, and reads the answer as OTLP defines it."""

from typing import NamedTuple

from tierwatch.api.transport import DEFAULT_URL, PROTOBUF, ApiError, Transport, Unreachable
from tierwatch.export.otlp import encode_request
from tierwatch.export.segment import Segment

# These statuses mean that the data is bad. After any other error, the batch is kept for a retry.
_BAD_DATA = (400, 413, 422)
_TOO_LARGE = 413


class RejectedSpans(NamedTuple):
    spans: int
    reason: str
    # After a partial success the collector has counted them itself.
    counted: bool


def collector_url(endpoint: str) -> str:
    """The server's base URL. People often give the OTLP address, which ends in `/v1/traces`."""
    return (endpoint or DEFAULT_URL).rstrip("/").removesuffix("/v1/traces")


def deliver(transport: Transport, batch: list[Segment]) -> list[RejectedSpans]:
    """Send the batch, and return what was rejected for good. Retry after a TransportError."""
    count = sum(len(segment.spans) for segment in batch)
    if not count:
        return []
    body = b"".join(encode_request(part.resource, part.spans) for part in batch if part.spans)
    try:
        answer = transport.request("POST", "/v1/traces", body=body, content_type=PROTOBUF)
    except ApiError as error:
        if error.status not in _BAD_DATA:
            raise
        if error.status == _TOO_LARGE and count > 1:
            return [lost for half in _halves(batch) for lost in deliver(transport, half)]
        return [RejectedSpans(count, str(error), counted=False)]
    return _partly_rejected(answer, transport.url) if answer else []


def _halves(batch: list[Segment]) -> tuple[list[Segment], list[Segment]]:
    if len(batch) > 1:
        return batch[: len(batch) // 2], batch[len(batch) // 2 :]
    (only,) = batch
    middle = len(only.spans) // 2
    return [only._replace(spans=only.spans[:middle])], [only._replace(spans=only.spans[middle:])]


def _partly_rejected(answer: bytes, url: str) -> list[RejectedSpans]:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    try:
        partial = ExportTraceServiceResponse.FromString(answer).partial_success
    except DecodeError as error:
        raise Unreachable(f"{url} did not answer in OTLP: is it the collector?") from error
    if not partial.rejected_spans:
        return []
    return [RejectedSpans(partial.rejected_spans, partial.error_message, counted=True)]
