"""The MCP Python SDK: `Client(..., middleware=[ClientWatch("id")])` and `watch_server(server)`."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from mcp.client.session import ClientSession
from mcp.server import MCPMessage, SendNext, Server
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent
from opentelemetry.propagate import inject
from pydantic import BaseModel

from tierwatch.adapters._shared import FrameworkCall, is_enforcing
from tierwatch.conventions.sources import Source
from tierwatch.digests import digest
from tierwatch.errors import ApprovalRequired, Denied
from tierwatch.library.scope import new_run_id

APPROVAL_ID = "tierwatch/approval_id"


class _Watch:
    source: Source

    def __init__(self, server_id: str) -> None:
        self._server_id = server_id
        self._run_id = new_run_id("mcp")
        self._definitions: dict[str, Mapping[str, Any]] = {}

    def _learn(self, listing: HandlerResult) -> None:
        self._definitions |= {tool["name"]: tool for tool in _wire(listing).get("tools", ())}

    def _call(self, params: Mapping[str, Any], run_id: str) -> FrameworkCall:
        name = str(params.get("name"))
        call = FrameworkCall(
            name,
            params.get("arguments") or {},
            # MCP has no runs. A retry has a new trace, and must still find its approval.
            run_id=run_id if is_enforcing() else None,
            server=self._server_id,
            definition=self._definitions.get(name),
        )
        call.source = self.source
        return call


class ClientWatch(_Watch):
    """Middleware for one client. Put it last, so that it sees the arguments that are sent."""

    source = Source.MCP_CLIENT

    async def __call__(
        self, message: MCPMessage[ClientSession], call_next: SendNext
    ) -> HandlerResult:
        if message.method != "tools/call":
            result = await call_next(message)
            if message.method == "tools/list":
                self._learn(result)
            return result

        def send() -> Awaitable[HandlerResult]:
            # The server's spans become children of ours, so the collector counts one call.
            inject(trace_context := dict[str, str]())
            return call_next(message.with_meta(trace_context))

        return await _gated(self._call(message.params, self._run_id), send)


class _ServerWatch(_Watch):
    source = Source.MCP_SERVER

    def __init__(self, server: MCPServer[Any] | Server[Any], server_id: str) -> None:
        super().__init__(server_id)
        self._server = server

    async def __call__(self, ctx: ServerRequestContext[Any], call_next: CallNext) -> HandlerResult:
        if ctx.method != "tools/call":
            result = await call_next(ctx)
            if ctx.method == "tools/list":
                self._learn(result)
            return result
        params, server = ctx.params or {}, self._server
        if isinstance(server, MCPServer):
            tools = await server.list_tools()
            self._learn({"tools": [_wire(t) for t in tools if t.name == params.get("name")]})
        call = self._call(params, self._run_of(ctx))
        if token := get_access_token():
            call.stated.user = token.subject or token.client_id
        return await _gated(call, lambda: call_next(ctx))

    def _run_of(self, ctx: ServerRequestContext[Any]) -> str:
        """Give each caller its own run, so that one caller cannot use another's approval."""
        token, headers = get_access_token(), getattr(ctx.request, "headers", {})
        caller = [headers.get("mcp-session-id"), token and [token.client_id, token.subject]]
        if not any(caller) and (peer := getattr(ctx.request, "client", None)):
            caller = [peer.host]  # Nothing else tells such callers apart.
        return f"mcp-{digest(caller)[:16]}" if any(caller) else self._run_id


def watch_server(server: MCPServer[Any] | Server[Any], server_id: str | None = None) -> None:
    """Call it after adding any other middleware. By default the id is the server's name."""
    server.middleware.append(_ServerWatch(server, server_id or server.name))


async def _gated(
    call: FrameworkCall, send: Callable[[], Awaitable[HandlerResult]]
) -> HandlerResult:
    try:
        async with call:
            result = await send()
            _set_result(call, _wire(result))
            return result
    except Denied as refusal:
        held = {APPROVAL_ID: refusal.approval_id} if isinstance(refusal, ApprovalRequired) else None
        return CallToolResult(is_error=True, content=[TextContent(text=refusal.reason)], _meta=held)


def _set_result(call: FrameworkCall, result: Mapping[str, Any]) -> None:
    text = "\n".join(block.get("text", "") for block in result.get("content") or ())
    if result.get("resultType") == "input_required":
        call.set_paused()
    elif result.get("isError"):
        call.set_error(text)
    else:
        call.set_result(result.get("structuredContent") or text)


def _wire(result: HandlerResult) -> Mapping[str, Any]:
    if isinstance(result, BaseModel):
        return result.model_dump(by_alias=True, mode="json", exclude_none=True)
    return result or {}
