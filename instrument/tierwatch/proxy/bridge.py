"""Connects a stdio client to a streamable HTTP server, through the MCP SDK's transport."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import PROTOCOL_VERSION_META_KEY, jsonrpc_message_adapter

from tierwatch.children import exit_status
from tierwatch.proxy import messages
from tierwatch.proxy.messages import Message, RequestId, id_of, method_of, object_at, text_at
from tierwatch.proxy.relay import Relay
from tierwatch.proxy.upstream import Upstream

# How long answers get to arrive once the client has closed our input.
_LAST_ANSWER_SECONDS = 30.0


async def serve_bridge(upstream: Upstream, url: str, client: httpx2.AsyncClient) -> int:
    stopped: asyncio.Future[int] = asyncio.Future()

    def stop(number: int) -> None:
        if not stopped.done():
            stopped.set_result(exit_status(-number))

    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop, number)
    transport = streamable_http_client(
        url, http_client=client, max_sse_event_size=None, keep_open_on_network_error=True
    )
    async with client, transport as (answers, requests):
        bridge = _Bridge(upstream, requests.send)

        async def receive() -> None:
            async for answer in answers:
                if isinstance(answer, SessionMessage):
                    dumped = answer.message.model_dump(by_alias=True, exclude_unset=True)
                    await bridge.receive(dumped)

        work: list[asyncio.Future[Any]] = [stopped]
        work += map(asyncio.create_task, (receive(), bridge.serve_client()))
        done, _ = await asyncio.wait(work, return_when=asyncio.FIRST_COMPLETED)
        for task in work:
            task.cancel()
        await bridge.relay.close(None)
    return done.pop().result() or 0


class _Bridge:
    def __init__(
        self, upstream: Upstream, post: Callable[[SessionMessage], Awaitable[None]]
    ) -> None:
        self.relay = Relay(upstream, self._send)
        self._upstream = upstream
        self._post = post
        self._version = ""
        # The transport takes one message at a time, so a batch's answers are gathered here.
        self._batches: dict[RequestId, dict[RequestId, Message | None]] = {}

    async def serve_client(self) -> None:
        await self.relay.serve_client()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_ANSWER_SECONDS):
                while not self.relay.session.is_idle:
                    await asyncio.sleep(0.02)

    async def receive(self, message: Message) -> None:
        result = object_at(message, "result")
        if "serverInfo" in result:
            self._version = text_at(result, "protocolVersion")
        answered = None if "method" in message else id_of(message)
        if answered is None or (batch := self._batches.pop(answered, None)) is None:
            await self.relay.from_server(messages.encode(message))
            return
        batch[answered] = message
        if all(batch.values()):
            await self.relay.from_server(messages.encode(list(batch.values())))

    async def _send(self, raw: bytes) -> None:
        frame = messages.read_leniently(raw)
        if frame.is_batch:
            batch = dict.fromkeys(messages.request_ids(frame.items))
            self._batches |= dict.fromkeys(batch, batch)
        for item in frame.items:
            try:
                message = jsonrpc_message_adapter.validate_python(item, by_name=False)
            except ValueError:
                reason = "This is not a JSON-RPC message."
                await self.receive(messages.failure(id_of(item), messages.INVALID_REQUEST, reason))
            else:
                metadata = ClientMessageMetadata(headers=self._headers(item))
                await self._post(SessionMessage(message, metadata))

    def _headers(self, message: Message) -> dict[str, str]:
        """Build the headers in which an MCP client over HTTP repeats parts of the body."""
        method, params = method_of(message), object_at(message, "params")
        version = text_at(params.get("_meta"), PROTOCOL_VERSION_META_KEY)
        fields: dict[str, Any] = {inbound.MCP_PROTOCOL_VERSION_HEADER: version or self._version}
        if version:
            fields[inbound.MCP_METHOD_HEADER] = method
            fields[inbound.MCP_NAME_HEADER] = text_at(
                params, inbound.NAME_BEARING_METHODS.get(method, "")
            )
        headers = {name: inbound.encode_header_value(text) for name, text in fields.items() if text}
        schema = self._upstream.definition_of(message).get("inputSchema")
        if version and method == messages.CALL and not inbound.find_invalid_x_mcp_header(schema):
            mirrored = inbound.x_mcp_header_map(schema)
            headers |= inbound.mcp_param_headers(mirrored, object_at(params, "arguments"))
        return headers
