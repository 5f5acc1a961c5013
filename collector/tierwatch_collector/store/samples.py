"""Fetches a few whole calls as examples, by the times that an aggregate query found."""

from collections.abc import Iterable
from datetime import datetime

from tierwatch_collector.common.clock import microseconds

# The key of `calls` begins with the time, so this condition reads few other rows.
AT_TIMES = "time IN (SELECT fromUnixTimestamp64Micro(arrayJoin({times:Array(Int64)}), 'UTC'))"


def at_times(times: Iterable[datetime]) -> dict[str, list[int]]:
    """The parameter of AT_TIMES."""
    return {"times": list(map(microseconds, times))}
