"""How a refused export is counted and answered, over either transport."""

from google.protobuf.message import Message
from google.rpc import code_pb2
from google.rpc.status_pb2 import Status

from tierwatch_collector.common import metrics

_CODES = {
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    404: code_pb2.UNIMPLEMENTED,
    405: code_pb2.UNIMPLEMENTED,
    413: code_pb2.RESOURCE_EXHAUSTED,
    500: code_pb2.INTERNAL,
    503: code_pb2.UNAVAILABLE,
}


def count_refusal(http_status: int) -> None:
    metrics.EXPORTS_REFUSED.labels(http_status).inc()


def rpc_code(http_status: int) -> int:
    return int(_CODES.get(http_status, code_pb2.INVALID_ARGUMENT))


def rpc_status(http_status: int, text: str) -> Message:
    """A `google.rpc.Status`."""
    status: Message = Status(code=rpc_code(http_status), message=text)
    return status
