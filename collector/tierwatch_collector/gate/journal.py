"""Stores the gate's decision spans durably, and copies them to `spans` later.

An agent waits for each write, and an insert into the narrow table `gate_notes` is quicker than one
into `spans`. The call builder flushes the journal before it looks for new spans.
"""

import json
import threading
from collections import deque
from datetime import datetime
from typing import Any

import pyarrow as pa

from tierwatch_collector.common.clock import Revisions, microseconds
from tierwatch_collector.common.columns import TIME
from tierwatch_collector.ingest.classification import ClassifiedCall, call_columns
from tierwatch_collector.ingest.writer import SpanWriter
from tierwatch_collector.store.cursors import Cursors
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.group_commit import GroupCommit

# A decision span as columns of `spans`, with ids in hex and times in microseconds.
JournalEntry = dict[str, Any]
# The value under this key is never copied to `spans`. An entry may hold only this key.
PRIVATE = "private"
# The stored name of the cursor that says how far the journal was flushed.
_FLUSHED = "passed on"
_ID_SIZES = {"trace_id": 16, "span_id": 8, "parent_span_id": 8}
# A backup's cursor may be slightly ahead of its spans, so a start flushes recent entries again.
# That is safe, because a repeated span counts once.
_OVERLAP_MICROSECONDS = 60_000_000


class Journal:
    def __init__(self, database: Database, writer: SpanWriter) -> None:
        self._database = database
        self._writer = writer
        self._cursors = Cursors(database, "gate", save_every=10)
        rows = database.rows(
            "SELECT * FROM gate_notes WHERE revision > {after:Int64} ORDER BY revision",
            after=self._cursors[_FLUSHED] - _OVERLAP_MICROSECONDS,
        )
        self._unflushed = deque((row["revision"], json.loads(row["note"])) for row in rows)
        self._revisions = Revisions(rows[-1]["revision"] if rows else self._cursors[_FLUSHED])
        self._flushing = threading.Lock()
        self.write = GroupCommit(self._commit).write

    def flush(self) -> dict[int, int]:
        """Puts every entry so far in `spans`. Returns the writer and the last batch of those."""
        with self._flushing:
            if unflushed := list(self._unflushed.copy()):
                if entries := [entry for _, entry in unflushed if entry.keys() - {PRIVATE}]:
                    self._writer.write(_as_spans(entries))
                for _ in unflushed:
                    self._unflushed.popleft()
                self._cursors.advance({_FLUSHED: unflushed[-1][0]})
            return self._writer.head

    def find(self, call: str, since: datetime) -> list[JournalEntry]:
        """The entries whose private part names this call, oldest first."""
        rows = self._database.rows(
            f"""
            SELECT note FROM gate_notes
            WHERE revision > {{since:Int64}} AND position(note, {{call:String}})
              AND JSONExtractString(note, '{PRIVATE}', 'call') = {{call:String}}
            ORDER BY revision
            """,
            since=microseconds(since),
            call=call,
        )
        return [json.loads(row["note"]) for row in rows]

    def _commit(self, entries: list[JournalEntry]) -> None:
        revision = self._revisions.next()
        rows = ({"revision": revision, "note": json.dumps(entry)} for entry in entries)
        self._database.insert_rows("gate_notes", rows)
        self._unflushed.extend((revision, entry) for entry in entries)


def _as_spans(entries: list[JournalEntry]) -> pa.Table:
    columns = call_columns(
        [ClassifiedCall._make(map(entry.get, ClassifiedCall._fields)) for entry in entries]
    )
    for name in entries[0].keys() - columns.keys() - {PRIVATE}:
        values = [entry.get(name) for entry in entries]
        if name in _ID_SIZES:
            columns[name] = pa.array(
                map(bytes.fromhex, map(str, values)), pa.binary(_ID_SIZES[name])
            )
        else:
            columns[name] = pa.array(values, TIME if name in ("time", "ended_at") else None)
    return pa.table(columns)
