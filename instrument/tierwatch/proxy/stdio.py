"""Runs the proxy in front of a stdio server, which it starts as a child process."""

import asyncio
import subprocess
from collections.abc import Sequence
from typing import Any

from tierwatch.children import PASSED_SIGNALS, environment_without, exit_status
from tierwatch.library.runtime import current_runtime
from tierwatch.library.waiting import in_thread
from tierwatch.proxy.pipes import LineReader, LineWriter
from tierwatch.proxy.relay import Relay
from tierwatch.proxy.upstream import Upstream

# A process that the server left behind may hold its output open for ever.
_LAST_OUTPUT_SECONDS = 1.0


async def serve_child(upstream: Upstream, command: Sequence[str]) -> int:
    """Returns the child's exit status. Its standard error is ours."""
    environment = environment_without(current_runtime().settings.token)
    child = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    )
    assert child.stdin is not None and child.stdout is not None
    close_input = child.stdin.close
    for number in PASSED_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, child.send_signal, number)
    to_child, from_child = LineWriter(child.stdin.fileno()), LineReader(child.stdout.fileno())
    relay = Relay(upstream, to_child.write)
    exited = asyncio.create_task(in_thread(child.wait))

    async def serve_client() -> None:
        try:
            await relay.serve_client()
        finally:
            await to_child.finish()
            close_input()

    client = asyncio.create_task(serve_client())
    try:
        while line := await _next_line(from_child, exited):
            await relay.from_server(line)
    except OSError:
        child.kill()
        raise
    finally:
        client.cancel()
        await relay.close("the MCP server ended before it answered")
    status = exit_status(await exited)
    if client.done() and not client.cancelled():
        client.result()
    return status


async def _next_line(reader: LineReader, exited: asyncio.Task[int]) -> bytes:
    line = asyncio.create_task(reader.read())
    either: list[asyncio.Future[Any]] = [line, exited]
    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    if not line.done():
        await asyncio.wait([line], timeout=_LAST_OUTPUT_SECONDS)
    return line.result() if line.done() else b""
