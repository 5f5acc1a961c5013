"""Lines to and from a pipe, file or terminal, without blocking the event loop.

asyncio's own pipes refuse files, and set a flag on the descriptor that would break every other
process that shares it. So the descriptor stays blocking, and is used only when it is ready.
"""

import asyncio
import os
import select
from collections.abc import Callable
from contextlib import suppress

from tierwatch.proxy.messages import MAX_MESSAGE_BYTES

_READ_BYTES = 1 << 16


class MessageTooLong(OSError):
    def __init__(self) -> None:
        super().__init__(f"a message is longer than {MAX_MESSAGE_BYTES >> 20} MiB")


class LineReader:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._buffer = bytearray()

    async def read(self) -> bytes:
        """Return the next line, or nothing at the end of the input."""
        loop, searched = asyncio.get_running_loop(), 0
        while not (size := self._buffer.find(b"\n", searched) + 1):
            if (searched := len(self._buffer)) > MAX_MESSAGE_BYTES:
                raise MessageTooLong
            if not select.select([self._descriptor], [], [], 0)[0]:
                await _until_ready(self._descriptor, loop.add_reader, loop.remove_reader)
            if not (chunk := os.read(self._descriptor, _READ_BYTES)):
                size = searched
                break
            self._buffer += chunk
        line = bytes(self._buffer[:size])
        del self._buffer[:size]
        return line


class LineWriter:
    """Lines go out whole, in the order in which they were given."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor: int | None = descriptor
        self._turn = asyncio.Lock()

    async def write(self, line: bytes) -> None:
        """Write a line. A closed pipe is ignored, as the reader's exit is noticed elsewhere."""
        loop, rest = asyncio.get_running_loop(), memoryview(line)
        async with self._turn:
            with suppress(ConnectionError):
                while rest and (descriptor := self._descriptor) is not None:
                    if not select.select([], [descriptor], [], 0)[1]:
                        await _until_ready(descriptor, loop.add_writer, loop.remove_writer)
                    # A ready pipe is sure to take only PIPE_BUF bytes without blocking.
                    rest = rest[os.write(descriptor, rest[: select.PIPE_BUF]) :]

    async def finish(self) -> None:
        """Returns once the lines so far are written. Later ones are dropped."""
        async with self._turn:
            self._descriptor = None


async def _until_ready(
    descriptor: int,
    watch: Callable[[int, Callable[[], None]], None],
    unwatch: Callable[[int], object],
) -> None:
    ready = asyncio.Event()
    watch(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        unwatch(descriptor)
