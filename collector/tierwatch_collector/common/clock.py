"""The server's own time. Read it only here, so that a test can move it forward.

A server's threads and tasks inherit its clock from the context in which it was started. Several
servers in one process can therefore each have a time of their own.
"""

import threading
import time
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The last day that a ClickHouse time with nanoseconds can hold, and so later than any span.
END_OF_TIME = datetime(2262, 1, 1, tzinfo=UTC)


@dataclass
class Clock:
    """Runs as the system's clock does, at a distance from it."""

    # Added to the time of day. Like the time of day, it may be set back.
    ahead: timedelta = timedelta()
    # Added to the monotonic time. It only grows.
    skipped: timedelta = timedelta()

    def advance(self, duration: timedelta) -> None:
        self.ahead += duration
        self.skipped += duration


_SYSTEM_CLOCK = Clock()
CLOCK = ContextVar("clock", default=_SYSTEM_CLOCK)


def now() -> datetime:
    return datetime.now(UTC) + CLOCK.get().ahead


def monotonic() -> float:
    """Seconds that never go back, for grace periods, pauses and other waits."""
    return time.monotonic() + CLOCK.get().skipped.total_seconds()


def microseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta.resolution


def day_of(moment: datetime, timezone: str) -> tuple[datetime, datetime]:
    """The half-open calendar day that holds `moment`."""
    start = moment.astimezone(ZoneInfo(timezone)).replace(hour=0, minute=0, second=0, microsecond=0)
    return start, start + timedelta(days=1)


class Revisions:
    """Numbers that follow the clock in microseconds, and still rise when it is set back."""

    def __init__(self, latest: int) -> None:
        self._latest = latest
        self._lock = threading.Lock()

    def next(self) -> int:
        with self._lock:
            self._latest = max(self._latest + 1, microseconds(now()))
            return self._latest
