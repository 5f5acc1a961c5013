"""Makes the gate's notes durable in a narrow table, and passes them on as spans.

An insert into `spans` takes over twice as long, and an agent is waiting.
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

# Columns of `spans`, with ids in hex and times in microseconds.
Note = dict[str, Any]
# What a note has under this key stays in the journal. A note may have nothing else.
PRIVATE = "private"
_ID_SIZES = {"trace_id": 16, "span_id": 8, "parent_span_id": 8}
# A backup may hold a cursor that is a moment ahead of its spans. A repeated note counts once.
_OVERLAP_MICROSECONDS = 60_000_000


class Journal:
    def __init__(self, database: Database, writer: SpanWriter) -> None:
        self._database = database
        self._writer = writer
        self._cursors = Cursors(database, "gate", save_every=10)
        rows = database.rows(
            "SELECT * FROM gate_notes WHERE revision > {after:Int64} ORDER BY revision",
            after=self._cursors["passed on"] - _OVERLAP_MICROSECONDS,
        )
        self._unsent = deque((row["revision"], json.loads(row["note"])) for row in rows)
        self._revisions = Revisions(rows[-1]["revision"] if rows else self._cursors["passed on"])
        self._passing = threading.Lock()
        self.write = GroupCommit(self._commit).write

    def flush(self) -> None:
        """Returns when every note that was written before is among the spans."""
        with self._passing:
            if unsent := list(self._unsent.copy()):
                if notes := [note for _, note in unsent if note.keys() - {PRIVATE}]:
                    self._writer.write(_as_spans(notes))
                for _ in unsent:
                    self._unsent.popleft()
                self._cursors.advance({"passed on": unsent[-1][0]})

    def find(self, call: str, since: datetime) -> list[Note]:
        """The notes whose private part names this call, oldest first."""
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

    def _commit(self, notes: list[Note]) -> None:
        revision = self._revisions.next()
        rows = ({"revision": revision, "note": json.dumps(note)} for note in notes)
        self._database.insert_rows("gate_notes", rows)
        self._unsent.extend((revision, note) for note in notes)


def _as_spans(notes: list[Note]) -> pa.Table:
    columns = call_columns(
        [ClassifiedCall._make(map(note.get, ClassifiedCall._fields)) for note in notes]
    )
    for name in notes[0].keys() - columns.keys() - {PRIVATE}:
        values = [note.get(name) for note in notes]
        if name in _ID_SIZES:
            columns[name] = pa.array(
                map(bytes.fromhex, map(str, values)), pa.binary(_ID_SIZES[name])
            )
        else:
            columns[name] = pa.array(values, TIME if name in ("time", "ended_at") else None)
    return pa.table(columns)
