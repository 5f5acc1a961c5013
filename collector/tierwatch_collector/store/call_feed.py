"""How later stages follow the `calls` and `usage` tables, without knowing who writes them.

A span is acknowledged as soon as it is stored, and its call is derived a moment later. For example,
a span is acknowledged at second 100.2, while the watermark is at 100.0. A request that arrives at
100.3 calls `wait()`, which returns once the watermark has reached 100.3. The request therefore
sees the span's call.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import pyarrow as pa


class BuiltCalls(NamedTuple):
    """The calls that were written under one revision."""

    revision: int
    calls: pa.Table
    # The agents, runs and users whose calls or usage changed.
    touched: pa.Table


class CallFeed(Protocol):
    @property
    def watermark(self) -> float:
        """Every span acknowledged before this `monotonic()` time has its calls and usage stored."""

    @property
    def revision(self) -> int:
        """Every row of `changes` up to this revision is complete."""

    def wait(self) -> None:
        """Returns once the watermark has reached the time at which this method was called."""

    def request(self) -> None:
        """Asks for the watermark to reach the present time soon, and returns at once."""

    def subscribe(self, callback: Callable[[], None]) -> None:
        """Calls `callback` whenever the revision or the watermark moves. It must not block."""

    def paused(self) -> AbstractContextManager[int]:
        """Keeps `calls` and `usage` unchanged, at the revision that it yields."""

    def require_visible(self) -> None:
        """Raises StaleRead unless the store shows the latest revision.

        A replica may be behind, so a reader calls this before it moves its cursor.
        """
