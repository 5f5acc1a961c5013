"""OTLP over HTTP."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable

from fastapi import APIRouter, Request, Response
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from starlette.requests import ClientDisconnect

from tierwatch_collector.api.json_limits import check_json
from tierwatch_collector.auth.access import Access, Permission
from tierwatch_collector.common import metrics
from tierwatch_collector.common.errors import BadBody, Refused, TooLarge, Unavailable, Unsupported
from tierwatch_collector.ingest.ingester import Ingester
from tierwatch_collector.receivers.consumer import Sender
from tierwatch_collector.receivers.limits import (
    MAX_BODY_BYTES,
    MAX_OTLP_JSON_DEPTH,
    MAX_OTLP_JSON_VALUES,
)
from tierwatch_collector.receivers.otlp.json_body import json_to_protobuf
from tierwatch_collector.receivers.signals import LOGS, TRACES, Signal

JSON, PROTOBUF = "application/json", "application/x-protobuf"


def otlp_routes(ingester: Ingester, access: Access) -> APIRouter:
    router = APIRouter(tags=["OTLP"])

    async def export(
        request: Request, signal: Signal, permission: Permission, history: bool = False
    ) -> Response:
        try:
            caller = access.check(request.headers, permission)
            with ingester.memory_limiter.share() as hold:
                body = await _protobuf_body(request, signal.request_type, hold)
                sender = Sender(caller.agent, history, **caller.bindings)
                response = await signal.export(body, ingester, sender)
        except Refused as error:
            return _refusal(request, error)
        except ClientDisconnect:
            return _refusal(request, Unavailable("the sender hung up"))
        except asyncio.CancelledError:
            # The drain ran out of time. uvicorn would answer 500, which senders do not retry.
            return _refusal(request, Unavailable("the collector is stopping"))
        return _reply(request, response)

    @router.post("/v1/traces")
    async def export_traces(request: Request, history: bool = False) -> Response:
        """Protobuf or JSON, gzip or not. An admin may send `history`, which pages nobody."""
        permission = Permission.ADMINISTER if history else Permission.REPORT
        return await export(request, TRACES, permission, history)

    @router.post("/v1/logs")
    async def export_logs(request: Request) -> Response:
        """Claude Code's and Codex's events become calls and usage. No other record is kept."""
        return await export(request, LOGS, Permission.REPORT)

    return router


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def _protobuf_body(
    request: Request, request_type: type[Message], hold: Callable[[bytes], bytes]
) -> bytes:
    if _media_type(request) not in (JSON, PROTOBUF, "application/protobuf"):
        raise Unsupported(f"the Content-Type must be {PROTOBUF} or {JSON}")
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise Unsupported("the Content-Encoding must be gzip, or absent")
    body = b"".join([hold(piece) async for piece in request.stream()])
    if encoding == "gzip":
        body = hold(await asyncio.to_thread(_gunzip, body))
    if _media_type(request) == JSON:
        body = await asyncio.to_thread(_from_json, body, request_type)
    return body


def _from_json(body: bytes, request_type: type[Message]) -> bytes:
    check_json(body, most_values=MAX_OTLP_JSON_VALUES, deepest=MAX_OTLP_JSON_DEPTH)
    return json_to_protobuf(body, request_type)


def _gunzip(body: bytes) -> bytes:
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BadBody("the body is not valid gzip") from error
    if len(plain) > MAX_BODY_BYTES:
        raise TooLarge(f"the body is over {MAX_BODY_BYTES >> 20} MiB once decompressed")
    return plain


def _refusal(request: Request, error: Refused) -> Response:
    metrics.EXPORTS_REFUSED.labels(error.status).inc()
    return _reply(request, Status(message=str(error)), error.status, error.headers)


def _reply(
    request: Request, message: Message, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    if _media_type(request) == JSON:
        return Response(json_format.MessageToJson(message, indent=None), status, headers, JSON)
    return Response(message.SerializeToString(), status, headers, PROTOBUF)
