"""Compares stored calls with their ledger entries, in a temporary SQLite file to save memory."""

import sqlite3
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from tierwatch.api.trail import Fault, TrailEntry
from tierwatch.digests import digest
from tierwatch.trail.format import EnteredCall, call_id

_TABLES = """
CREATE TABLE stored (id TEXT, digest TEXT);
CREATE TABLE entered (id TEXT, tier TEXT, verdict TEXT, digest TEXT, position INT, time INT);
"""
_INDEXES = """
CREATE INDEX stored_by_id ON stored (id);
CREATE INDEX entered_by_id ON entered (id, digest);
"""
# This gives each call's last ledger entry and last stored digest. The newest time is used, so that
# a backdated entry cannot make a call seem expired.
_LATEST = """
WITH latest AS (
    SELECT entered.*, entered.rowid AS place, newest < :horizon AS expired, (
        SELECT digest FROM stored WHERE stored.id = entered.id ORDER BY rowid DESC LIMIT 1
    ) AS found
    FROM (SELECT max(rowid) AS last, max(time) AS newest FROM entered GROUP BY id)
    JOIN entered ON entered.rowid = last
)
"""
_FIRST_CHANGED = f"""{_LATEST}
SELECT id, tier, verdict, position, found FROM latest
WHERE NOT expired AND found IS NOT digest ORDER BY place LIMIT 1
"""
_COUNTS = f"{_LATEST} SELECT count(found), total(expired AND found IS NULL) FROM latest"
_FIRST_UNKNOWN = """
SELECT id, (SELECT max(position) FROM entered WHERE entered.id = stored.id) FROM stored
WHERE NOT EXISTS (SELECT 1 FROM entered WHERE (id, digest) = (stored.id, stored.digest))
ORDER BY rowid LIMIT 1
"""


class CallMatcher:
    def __init__(self) -> None:
        # SQLite gives a database with no name a private file, and removes it afterwards.
        self._rows = sqlite3.connect("")
        self._rows.executescript(_TABLES)

    def stored(self, call: Mapping[str, Any]) -> None:
        self._rows.execute("INSERT INTO stored VALUES (?, ?)", (call_id(call), digest(call)))

    def entered(self, entry: TrailEntry, calls: Iterable[EnteredCall]) -> None:
        rows = ((*call, entry.position, entry.time) for call in calls)
        self._rows.executemany("INSERT INTO entered VALUES (?, ?, ?, ?, ?, ?)", rows)

    def match(self, horizon: int) -> tuple[int, int, Fault | None]:
        """Count the calls that are present and those that expired, and find the first fault."""
        self._rows.executescript(_INDEXES)
        present, expired = self._rows.execute(_COUNTS, {"horizon": horizon}).fetchone()
        return present, int(expired), self._first_changed(horizon) or self._first_unknown()

    def close(self) -> None:
        self._rows.close()

    def _first_changed(self, horizon: int) -> Fault | None:
        if not (row := self._rows.execute(_FIRST_CHANGED, {"horizon": horizon}).fetchone()):
            return None
        call, tier, verdict, position, found = row
        return _changed(call, position, f"has it as {tier}, approval {verdict}", gone=not found)

    def _first_unknown(self) -> Fault | None:
        if not (row := self._rows.execute(_FIRST_UNKNOWN).fetchone()):
            return None
        call, position = row
        if position:
            return _changed(call, position, "has another digest", gone=False)
        return Fault(kind="inserted", call=call, message=f"{_name(call)} is in no entry")


def _changed(call: str, position: int, says: str, *, gone: bool) -> Fault:
    kind: Literal["removed", "edited"] = "removed" if gone else "edited"
    message = f"{_name(call)} was {kind}: entry {position} {says}"
    return Fault(kind=kind, message=message, position=position, call=call)


def _name(call: str) -> str:
    trace, _, span = call.partition("/")[2].partition("/")
    return f"the call with span {span} in trace {trace}"
