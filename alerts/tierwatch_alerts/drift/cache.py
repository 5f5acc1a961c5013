"""Caches what was read about a month, until one of the month's calls changes."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from tierwatch_alerts.drift.months import Month
from tierwatch_collector.interface import Database

Totals = TypeVar("Totals")
_MONTHS_KEPT = 60


class MonthCache(Generic[Totals]):
    def __init__(self, database: Database, read: Callable[[Database, Month], Totals]) -> None:
        self._database = database
        self._read = read
        self._known: dict[Month, Totals] = {}
        self._revision = 0
        self._lock = threading.Lock()

    def of(self, months: list[Month], revision: int) -> list[Totals]:
        """The totals of each month, which include all calls up to `revision`."""
        with self._lock:
            if len(self._known) > _MONTHS_KEPT:
                self._known.clear()
            if revision > self._revision:
                for zone in {month.zone for month in self._known}:
                    for month in changed_months(self._database, zone, self._revision, revision):
                        self._known.pop(month, None)
                self._revision = revision
            for month in months:
                if month not in self._known:
                    self._known[month] = self._read(self._database, month)
            return [self._known[month] for month in months]


def changed_months(database: Database, zone: str, after: int, upto: int) -> dict[Month, int]:
    """Maps each month that these revisions may have changed to the latest such revision."""
    number = "toYear({0}, {{zone:String}}) * 12 + toMonth({0}, {{zone:String}}) - 1".format
    rows = database.rows(
        f"""
        SELECT arrayJoin(range({number("first_seen")}, {number("last_seen")} + 1)) AS month,
               max(revision) AS latest
        FROM changes WHERE revision > {{after:Int64}} AND revision <= {{upto:Int64}} GROUP BY month
        """,
        zone=zone,
        after=after,
        upto=upto,
    )
    return {Month(row["month"], zone): row["latest"] for row in rows}
