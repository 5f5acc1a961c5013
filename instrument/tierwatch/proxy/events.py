"""Server-sent events, kept as the bytes that they came in."""

import re
from collections.abc import AsyncIterable, AsyncIterator
from typing import NamedTuple

from tierwatch.proxy.messages import MAX_MESSAGE_BYTES
from tierwatch.proxy.pipes import MessageTooLong

_BLANK_LINE = re.compile(rb"(?>\r\n|\n|\r){2}")


class ServerSentEvent(NamedTuple):
    raw: bytes

    @property
    def data(self) -> bytes:
        lines = (line for line in self.raw.splitlines() if line.startswith(b"data:"))
        return b"\n".join(line.removeprefix(b"data:").removeprefix(b" ") for line in lines)

    @property
    def is_resumable(self) -> bool:
        return any(line.startswith(b"id:") for line in self.raw.splitlines())

    def with_data(self, data: bytes) -> bytes:
        """`data` is one line."""
        kept = [line for line in self.raw.splitlines() if line and not line.startswith(b"data:")]
        return b"\n".join([*kept, b"data: " + data.strip(), b"", b""])


async def read_events(chunks: AsyncIterable[bytes]) -> AsyncIterator[ServerSentEvent]:
    """The events, which joined together are the stream."""
    pending = bytearray()
    async for chunk in chunks:
        searched = max(len(pending) - 3, 0)
        pending += chunk
        while end := _BLANK_LINE.search(pending, searched):
            size, searched = end.end(), 0
            yield ServerSentEvent(bytes(pending[:size]))
            del pending[:size]
        if len(pending) > MAX_MESSAGE_BYTES:
            raise MessageTooLong
    if pending:
        yield ServerSentEvent(bytes(pending))
