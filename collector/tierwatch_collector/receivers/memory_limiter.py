"""Bounds the memory that exports hold between their first byte and their answer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tierwatch_collector.common.errors import Unavailable


class MemoryLimiter:
    """For the event loop's thread only."""

    def __init__(self, limit: int) -> None:
        self._left = limit

    @contextmanager
    def share(self) -> Iterator[Callable[[bytes], bytes]]:
        """Yields a function that counts a piece as held until the block ends, or refuses it."""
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
