"""The append-only, hash-chained record of what people and the server decided."""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from tierwatch.api.trail import TrailEntry
from tierwatch.trail.format import FIRST_PREVIOUS_HASH, entry_hash
from tierwatch_collector.common.clock import microseconds, now
from tierwatch_collector.store.database import Database

BEFORE_ALL = -(2**63)
_PAGE = 1_000


@dataclass(frozen=True)
class Entry:
    kind: str
    subject: str
    actor: str
    body: Mapping[str, Any]
    time: datetime = field(default_factory=now)


class Ledger:
    """Any process may read the ledger. Only the one `control` process appends to it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._head: tuple[int, str] | None = None

    def append(self, *entries: Entry) -> None:
        """Returns once all the entries are durable."""
        with self._lock:
            position, previous = self._head or self.head()
            rows = []
            for entry in entries:
                position += 1
                body = json.dumps(entry.body, sort_keys=True, separators=(",", ":"))
                row = vars(entry) | {"position": position, "body": body, "previous_hash": previous}
                hashed = row | {"time": microseconds(entry.time), "hash": ""}
                previous = entry_hash(TrailEntry.model_validate(hashed))
                rows.append(row | {"hash": previous})
            # An insert that reports failure may have been committed, so then ask the store again.
            self._head = None
            self._database.insert_rows("ledger", rows)
            self._head = position, previous

    def paused(self) -> AbstractContextManager[object]:
        return self._lock

    def page(self, after: int, upto: int) -> list[TrailEntry]:
        """The next rows exactly as stored, with any repeated positions, for checking the chain."""
        rows = self._database.rows(
            f"""
            WITH position > {{after:Int64}} AND position <= {{upto:Int64}} AS wanted
            SELECT * REPLACE (toUnixTimestamp64Micro(time) AS time) FROM ledger
            WHERE wanted AND position <= (
                SELECT max(position)
                FROM (SELECT position FROM ledger WHERE wanted ORDER BY position LIMIT {_PAGE})
            )
            ORDER BY position, time
            """,
            after=after,
            upto=upto,
        )
        return list(map(TrailEntry.model_validate, rows))

    def head(self) -> tuple[int, str]:
        """The position and hash of the last entry."""
        rows = self._database.rows(
            "SELECT position, hash FROM ledger ORDER BY position DESC LIMIT 1"
        )
        return (rows[0]["position"], rows[0]["hash"]) if rows else (0, FIRST_PREVIOUS_HASH)

    def entries(self, *kinds: str) -> Iterator[Entry]:
        """The entries of these kinds, oldest first."""
        after = 0
        while rows := self._database.rows(
            f"""
            SELECT * FROM ledger
            WHERE kind IN {{kinds:Array(String)}} AND position > {{after:Int64}}
            ORDER BY position LIMIT {_PAGE}
            """,
            kinds=list(kinds),
            after=after,
        ):
            yield from map(_entry, rows)
            after = rows[-1]["position"]

    def count(self, *kinds: str) -> int:
        sql = "SELECT count() AS found FROM ledger WHERE kind IN {kinds:Array(String)}"
        return int(self._database.row(sql, kinds=list(kinds))["found"])

    def about(self, subject: str) -> list[Entry]:
        """The entries about this subject, oldest first."""
        rows = self._database.rows(
            "SELECT * FROM ledger WHERE subject = {subject:String} ORDER BY position",
            subject=subject,
        )
        return list(map(_entry, rows))

    def latest(self, kind: str) -> Entry | None:
        rows = self._database.rows(
            "SELECT * FROM ledger WHERE kind = {kind:String} ORDER BY position DESC LIMIT 1",
            kind=kind,
        )
        return _entry(rows[0]) if rows else None


def _entry(row: Mapping[str, Any]) -> Entry:
    return Entry(row["kind"], row["subject"], row["actor"], json.loads(row["body"]), row["time"])
