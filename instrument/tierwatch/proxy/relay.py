"""Carries messages between a client on our standard streams and a server."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from tierwatch.library.scope import new_run_id
from tierwatch.proxy.pipes import LineReader, LineWriter
from tierwatch.proxy.session import Session
from tierwatch.proxy.upstream import Upstream

# How long calls that are still being decided get, once the client has closed our input.
_LAST_DECISION_SECONDS = 5.0
# Past this many messages on their way in one direction, the sender waits, as on a full pipe.
_MOST_IN_TRANSIT = 1_000


class _Direction:
    """The messages going one way. If one has to wait, later messages overtake it."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    async def submit(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        await asyncio.sleep(0)
        if len(self._tasks) >= _MOST_IN_TRANSIT:
            await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)

    async def drain(self, timeout: float | None = None) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=timeout)


class Relay:
    def __init__(self, upstream: Upstream, to_server: Callable[[bytes], Awaitable[None]]) -> None:
        self.session = Session(upstream, new_run_id("mcp"))
        self._to_server = to_server
        self._input, self._output = LineReader(0), LineWriter(1)
        self._outward, self._inward = _Direction(), _Direction()

    async def serve_client(self) -> None:
        """Returns when the client has closed our input, and what it sent has gone on."""
        while line := await self._input.read():
            await self._outward.submit(self._from_client(line))
        await self._outward.drain(_LAST_DECISION_SECONDS)
        self.session.withdraw_undecided()

    async def from_server(self, line: bytes) -> None:
        await self._inward.submit(self._from_server(line))

    async def close(self, error: str | None) -> None:
        await self._inward.drain()
        await self.session.give_up(error)
        await self._outward.drain(_LAST_DECISION_SECONDS)

    async def _from_client(self, line: bytes) -> None:
        # JSON reads a carriage return as a space, but Python and Node end a line there.
        ambiguity = "it has a carriage return inside the line" if b"\r" in line.rstrip() else ""
        forwarding = await self.session.from_client(line, ambiguity)
        if forwarding.to_server:
            await self._to_server(forwarding.to_server)
        if forwarding.to_client:
            await self._output.write(forwarding.to_client)

    async def _from_server(self, line: bytes) -> None:
        await self._output.write(await self.session.from_server(line))
