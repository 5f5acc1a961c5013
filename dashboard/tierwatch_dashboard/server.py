"""Serves the Streamlit app. Other sites cannot call it, and its pages cannot call other sites."""

import ipaddress
import socket
from urllib.parse import urlsplit

import streamlit as st
import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from streamlit.web.bootstrap import load_config_options

from tierwatch.api.base import PROXY_HEADERS
from tierwatch_dashboard.frame import show_app, show_page_error
from tierwatch_dashboard.single_sign_on import ROUTES
from tierwatch_dashboard.theme import STREAMLIT_THEME

_OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    "logger.enableRich": False,
    "logger.level": "error",
    "runner.postScriptGC": False,
    "server.enableAgentApi": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
}
# With this header the browser loads nothing from other sites, and none can frame our buttons.
_CONTENT_POLICY = (
    "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:; frame-ancestors 'none'"
)
_FOREIGN = "Host and Origin must be this dashboard's own. Behind a proxy, use --require-tokens."


def serve(host: str, port: int, *, api_needs_tokens: bool) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family)
    address = listener.getsockname()[0]
    tokenless = ipaddress.ip_address(address).is_loopback and not api_needs_tokens
    load_config_options(_OPTIONS | STREAMLIT_THEME | {"server.address": host, "server.port": port})
    names = {address, "localhost", "127.0.0.1", "::1"} if tokenless else None
    config = uvicorn.Config(
        _guarded(st.App(show_app, routes=ROUTES, on_script_error=show_page_error), names),
        log_level="error",
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    uvicorn.Server(config).run([listener])


def _guarded(app: ASGIApp, names: set[str] | None) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = _CONTENT_POLICY
            await send(message)

        if scope["type"] == "lifespan" or _is_same_site(Headers(scope=scope), names):
            await app(scope, receive, send_with_policy)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            refusal = PlainTextResponse(_FOREIGN, 403)
            await refusal(scope, receive, send)

    return guarded


def _is_same_site(headers: Headers, names: set[str] | None) -> bool:
    """Replaces Streamlit's check of the Origin, which asks an outside service for our address."""
    host = headers.get("host", "")
    try:
        same_origin = all(urlsplit(origin).netloc == host for origin in headers.getlist("origin"))
        direct = PROXY_HEADERS.isdisjoint(headers)
        return same_origin and (
            names is None or (direct and urlsplit(f"//{host}").hostname in names)
        )
    except ValueError:
        return False
