"""OTLP over HTTP."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable

from fastapi import APIRouter, Request, Response
from google.protobuf.message import Message
from starlette.requests import ClientDisconnect

from tierwatch_collector.api.json_limits import check_json
from tierwatch_collector.api.replies import JSON, PROTOBUF, media_type, otlp_reply, refusal
from tierwatch_collector.auth.access import Access, Permission
from tierwatch_collector.common.errors import BadBody, Refused, TooLarge, Unavailable, Unsupported
from tierwatch_collector.ingest.ingester import Ingester
from tierwatch_collector.receivers.consumer import Sender
from tierwatch_collector.receivers.limits import (
    MAX_OTLP_JSON_DEPTH,
    MAX_OTLP_JSON_VALUES,
)
from tierwatch_collector.receivers.otlp.json_body import json_to_protobuf
from tierwatch_collector.receivers.signals import LOGS, TRACES, Signal


def otlp_routes(ingester: Ingester, access: Access, max_body_mib: int) -> APIRouter:
    router = APIRouter(tags=["OTLP"])

    async def export(
        request: Request, signal: Signal, permission: Permission, history: bool = False
    ) -> Response:
        try:
            caller = access.check(request.headers, permission)
            with ingester.memory_limiter.share() as hold:
                body = await _protobuf_body(request, signal.request_type, hold, max_body_mib)
                sender = Sender(caller.agent, history, anonymous=not caller.role, **caller.bindings)
                response = await signal.export(body, ingester, sender)
        except Refused as error:
            return refusal(request, error)
        except ClientDisconnect:
            return refusal(request, Unavailable("the sender hung up"))
        except asyncio.CancelledError:
            # The drain ran out of time. uvicorn would answer 500, which senders do not retry.
            return refusal(request, Unavailable("the collector is stopping"))
        return otlp_reply(request, response)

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


async def _protobuf_body(
    request: Request, request_type: type[Message], hold: Callable[[bytes], bytes], max_body_mib: int
) -> bytes:
    if media_type(request) not in (JSON, PROTOBUF, "application/protobuf"):
        raise Unsupported(f"the Content-Type must be {PROTOBUF} or {JSON}")
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise Unsupported("the Content-Encoding must be gzip, or absent")
    body = b"".join([hold(piece) async for piece in request.stream()])
    if encoding == "gzip":
        body = hold(await asyncio.to_thread(_gunzip, body, max_body_mib))
    if media_type(request) == JSON:
        body = await asyncio.to_thread(_from_json, body, request_type)
    return body


def _from_json(body: bytes, request_type: type[Message]) -> bytes:
    check_json(body, most_values=MAX_OTLP_JSON_VALUES, deepest=MAX_OTLP_JSON_DEPTH)
    return json_to_protobuf(body, request_type)


def _gunzip(body: bytes, max_body_mib: int) -> bytes:
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read((max_body_mib << 20) + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BadBody("the body is not valid gzip") from error
    if len(plain) > max_body_mib << 20:
        raise TooLarge(f"the body is over {max_body_mib} MiB once decompressed")
    return plain
