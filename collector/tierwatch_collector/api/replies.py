"""Answers in the form that the sender can read: OTLP's on its routes, and JSON on all others."""

from collections.abc import Mapping

from google.protobuf import json_format
from google.protobuf.message import Message
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response

from tierwatch_collector.common.errors import Refused
from tierwatch_collector.receivers.refusals import count_refusal, rpc_status

JSON, PROTOBUF = "application/json", "application/x-protobuf"
_EXPORT_PATHS = ("/v1/traces", "/v1/logs")


def media_type(request: HTTPConnection) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def otlp_reply(
    request: HTTPConnection,
    message: Message,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> Response:
    if media_type(request) == JSON:
        return Response(json_format.MessageToJson(message, indent=None), status, headers, JSON)
    return Response(message.SerializeToString(), status, headers, PROTOBUF)


def refusal(request: HTTPConnection, error: Refused) -> Response:
    return error_reply(request, error.status, str(error), error.headers)


def error_reply(
    request: HTTPConnection, status: int, text: str, headers: Mapping[str, str] | None = None
) -> Response:
    text, path = text.encode(errors="replace").decode(), request.scope["path"]
    if not path.startswith("/v1/"):
        return JSONResponse({"detail": text}, status, headers)
    # Many senders export metrics to the same address. No call is lost when those are refused.
    if request.scope.get("method") == "POST" and path in _EXPORT_PATHS:
        count_refusal(status)
    return otlp_reply(request, rpc_status(status, text), status, headers)
