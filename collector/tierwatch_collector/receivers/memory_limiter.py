"""Bounds the memory that exports hold between their first byte and their answer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tierwatch_collector.common.errors import Unavailable


class MemoryLimiter:
    """This has no lock, so only the event loop's thread may use it."""

    def __init__(self, limit: int) -> None:
        self._left = limit

    @contextmanager
    def share(self) -> Iterator[Callable[[bytes], bytes]]:
        """Yields a function that reserves memory for some bytes until the block ends, or raises."""
        held = 0

        def hold(piece: bytes) -> bytes:
            nonlocal held
            if len(piece) > self._left:
                raise Unavailable("the collector cannot take more now")
            self._left -= len(piece)
            held += len(piece)
            return piece

        try:
            yield hold
        finally:
            self._left += held
