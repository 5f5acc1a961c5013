"""Serves the proxy on a loopback port, in front of a streamable HTTP server."""

import asyncio
import signal
import socket
from collections.abc import Iterable
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

import httpx2
import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from tierwatch.digests import text_digest
from tierwatch.library.runtime import current_runtime
from tierwatch.library.scope import new_run_id
from tierwatch.proxy import messages
from tierwatch.proxy.events import read_events
from tierwatch.proxy.pipes import MessageTooLong
from tierwatch.proxy.session import Forwarding, Session
from tierwatch.proxy.upstream import Upstream

HOST, PATH = "127.0.0.1", "/mcp"

_JSON = "application/json"
_LOCAL_NAMES = (HOST, "localhost", "::1")
# These headers describe one connection or one encoding of the body, so they are not forwarded.
_NOT_PASSED = frozenset(
    b"""accept-encoding connection content-encoding content-length expect host keep-alive
    proxy-authorization te trailer transfer-encoding upgrade""".split()
)


async def serve_http(
    upstream: Upstream, url: str, client: httpx2.AsyncClient, listening: socket.socket
) -> None:
    config = uvicorn.Config(
        _Listener(upstream, url, client),
        log_level="warning",
        access_log=False,
        date_header=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=1,
    )
    # uvicorn raises the signal again once it has stopped, which would leave spans unsent.
    signal.signal(signal.SIGTERM, lambda *_: None)
    await uvicorn.Server(config).serve([listening])


class _Listener:
    def __init__(self, upstream: Upstream, url: str, client: httpx2.AsyncClient) -> None:
        self._upstream = upstream
        self._url = url
        self._client = client
        self._runtime = current_runtime()
        self._run_id = new_run_id("mcp")
        self._sessions: WeakValueDictionary[str, Session] = WeakValueDictionary()
        # These sessions have open requests, whose answers may come on another connection.
        self._unfinished: set[Session] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._lifespan(receive, send)
            return
        request = Request(scope, receive)
        try:
            body = await _body(request)
        except ClientDisconnect:
            return
        except _Refused as refused:
            await _problem(*refused.args)(scope, receive, send)
            return
        key = request.headers.get("mcp-session-id", "")
        run_id = f"mcp-{text_digest(key)[:16]}" if key else self._run_id
        # A request without a session id gets its own session, as clients reuse request ids.
        session = self._sessions.get(key) or Session(self._upstream, run_id)
        if key:
            self._sessions[key] = session
        exchange = asyncio.create_task(self._exchange(request, body, session, send))
        hung_up = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([exchange, hung_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            hung_up.cancel()
            exchange.cancel()
            await asyncio.wait([exchange])
            (self._unfinished.discard if session.is_idle else self._unfinished.add)(session)
        if not exchange.cancelled():
            exchange.result()

    async def _lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        for session in list(self._unfinished):
            await session.give_up(None)
        await self._client.aclose()
        await send({"type": "lifespan.shutdown.complete"})

    async def _exchange(self, request: Request, body: bytes, session: Session, send: Send) -> None:
        forwarding = await session.from_client(body) if body else Forwarding()
        if body and not forwarding.to_server:
            answer = Response(
                forwarding.to_client, 200 if forwarding.to_client else 202, None, _JSON
            )
            await answer(request.scope, request.receive, send)
            return
        reply, error = _Reply(session, send), None
        try:
            async with self._client.stream(
                request.method,
                self._url,
                content=forwarding.to_server,
                headers=self._headers(request),
            ) as response:
                await reply.relay(response, forwarding)
            error = f"the MCP server gave no answer (HTTP {response.status_code})"
        except (httpx2.HTTPError, MessageTooLong, _Refused) as cause:
            detail = cause.args[1] if isinstance(cause, _Refused) else type(cause).__name__
            error = f"the MCP server gave no answer ({detail})"
        finally:
            if not (reply.is_resumable and "mcp-session-id" in request.headers):
                await session.give_up(error, forwarding.request_ids)
        if request.method == "DELETE":
            await session.give_up(None)
        if reply.has_begun:
            await send({"type": "http.response.body"})
        else:
            await _problem(502, error)(request.scope, request.receive, send)

    def _headers(self, request: Request) -> httpx2.Headers:
        token = self._runtime.settings.token.strip().encode()
        given = (pair for pair in request.headers.raw if not (token and token in pair[1]))
        headers = httpx2.Headers(_passed(given))
        headers.update({"accept-encoding": "identity"})
        if self._runtime.enforcing and request.method == "POST":
            headers["content-type"] = _JSON  # Another charset could change what the server reads.
        return headers


class _Reply:
    """The server's response on its way to the client."""

    def __init__(self, session: Session, send: Send) -> None:
        self.has_begun = False
        self.is_resumable = False
        self._session = session
        self._send = send

    async def relay(self, response: httpx2.Response, forwarding: Forwarding) -> None:
        if response.has_redirect_location:
            # A client that followed it would leave the proxy behind.
            place = response.url.join(response.headers["location"]).copy_with(query=None)
            raise _Refused(502, f"it redirects to {place}: give that address to --upstream")
        headers = _passed(response.headers.raw)
        if forwarding.to_client:
            await self._begin(200, [(b"content-type", _JSON.encode())])
            await self._write(forwarding.to_client)
        elif response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            await self._begin(response.status_code, headers)
            async for event in read_events(response.aiter_bytes()):
                self.is_resumable = self.is_resumable or event.is_resumable
                data = await self._session.from_server(sent := event.data)
                await self._write(event.raw if data is sent else event.with_data(data))
        else:
            body = await self._session.from_server(await response.aread())
            await self._begin(response.status_code, headers)
            await self._write(body)

    async def _begin(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        self.has_begun = True
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _write(self, body: bytes) -> None:
        await self._send({"type": "http.response.body", "body": body, "more_body": True})


class _Refused(Exception):
    """Holds an HTTP status and the reason."""


async def _body(request: Request) -> bytes:
    """Raises _Refused for a request that must not go on."""
    headers = request.headers
    # Block requests from other sites' pages here, as the server behind the proxy cannot see them.
    if not all(map(_is_local, [f"//{headers.get('host')}", *headers.getlist("origin")])):
        raise _Refused(403, "Host and Origin must be local")
    if request.scope["path"].rstrip("/") not in ("", PATH):
        raise _Refused(404, f"the proxy serves only {PATH}")
    if headers.get("content-encoding", "identity") != "identity":
        raise _Refused(415, "the proxy takes no compressed requests")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > messages.MAX_MESSAGE_BYTES:
            raise _Refused(413, str(MessageTooLong()))
    if body and not headers.get("content-type", "").lower().startswith(_JSON):
        raise _Refused(415, f"a message must be sent as {_JSON}")
    return bytes(body)


def _is_local(url: str) -> bool:
    try:
        return urlsplit(url).hostname in _LOCAL_NAMES
    except ValueError:
        return False


def _passed(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [(name.lower(), value) for name, value in headers if name.lower() not in _NOT_PASSED]


def _problem(status: int, reason: str) -> Response:
    return JSONResponse(messages.failure(None, messages.INVALID_REQUEST, reason), status)
