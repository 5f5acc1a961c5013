"""Checks on every request, before any route sees it."""

from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tierwatch_collector.api.json_limits import check_json
from tierwatch_collector.api.replies import refusal
from tierwatch_collector.auth.access import Access, is_loopback
from tierwatch_collector.common.errors import Forbidden, Refused, TooLarge
from tierwatch_collector.receivers.limits import (
    MAX_API_JSON_DEPTH,
    MAX_API_JSON_VALUES,
)

# A caller of these has no credential yet, or has a session that may no longer work.
_OPEN_PATHS = "/api/v1/sign-in/start", "/api/v1/sign-in/finish", "/api/v1/sign-out"
_MAX_OPEN_BYTES = 16 << 10
_FOREIGN = "on loopback, Host and Origin must be local. Behind a proxy, use --require-tokens"


def only_local_names(app: ASGIApp) -> ASGIApp:
    """Loopback takes calls with no token, so no other site's web page may reach it."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(raw=scope.get("headers", []))
        urls = [f"//{host}" for host in headers.getlist("host")] + headers.getlist("origin")
        is_local = all(map(_is_local, urls))
        answer = app if is_local else refusal(HTTPConnection(scope), Forbidden(_FOREIGN))
        await answer(scope, receive, send)

    return guarded


@lru_cache(64)
def _is_local(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


def limited_bodies(app: ASGIApp, max_body_mib: int) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > max_body_mib << 20:
                raise TooLarge(f"the body is over {max_body_mib} MiB")
            if size > _MAX_OPEN_BYTES and scope["path"] in _OPEN_PATHS:
                raise TooLarge(f"the body is over {_MAX_OPEN_BYTES >> 10} KiB")
            return message

        await app(scope, counted, send)

    return guarded


def checked_json(app: ASGIApp, access: Access) -> ASGIApp:
    """Checks the caller and the JSON's size first. FastAPI would parse any body before that."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method", "GET") == "GET" or not scope["path"].startswith("/api/"):
            return await app(scope, receive, send)
        request = Request(scope, receive)
        try:
            if scope["path"] not in _OPEN_PATHS:
                access.identify(request.headers)
            body = await request.body()
            check_json(body, most_values=MAX_API_JSON_VALUES, deepest=MAX_API_JSON_DEPTH)
        except Refused as error:
            return await refusal(request, error)(scope, receive, send)
        except ClientDisconnect:
            return None
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        return await app(scope, again, send)

    return guarded
