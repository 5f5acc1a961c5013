"""Fetches a few calls whole, after a query that added up many from their narrow columns."""

from collections.abc import Iterable
from datetime import datetime

from tierwatch_collector.common.clock import microseconds

# A condition for `calls`, whose key begins with the time, so that little else is read.
AT_TIMES = "time IN (SELECT fromUnixTimestamp64Micro(arrayJoin({times:Array(Int64)}), 'UTC'))"


def at_times(times: Iterable[datetime]) -> dict[str, list[int]]:
    """The parameter of AT_TIMES."""
    return {"times": list(map(microseconds, times))}
