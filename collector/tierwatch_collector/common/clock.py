"""The server's own time."""

import threading
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The last day that a ClickHouse time with nanoseconds can hold, and so later than any span.
END_OF_TIME = datetime(2262, 1, 1, tzinfo=UTC)


def now() -> datetime:
    return datetime.now(UTC)


def microseconds(time: datetime) -> int:
    return (time - EPOCH) // timedelta.resolution


def day_of(time: datetime, timezone: str) -> tuple[datetime, datetime]:
    """The half-open calendar day that holds `time`."""
    start = time.astimezone(ZoneInfo(timezone)).replace(hour=0, minute=0, second=0, microsecond=0)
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
