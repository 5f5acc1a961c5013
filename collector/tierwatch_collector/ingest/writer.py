"""Appends to the `spans` table."""

import secrets
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from tierwatch_collector.common.clock import now
from tierwatch_collector.common.columns import TIME
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.group_commit import GroupCommit

BATCH_ROWS = 512


class SpanWriter:
    """Commits numbered batches one after another, so that a reader's cursor never skips one."""

    def __init__(self, database: Database) -> None:
        # Each listener gets the rows once they are on disk.
        self.listeners: list[Callable[[pa.Table], None]] = []
        self._id = secrets.randbits(63)
        self._database = database
        self._last_batch = 0
        # `write` returns once the spans are on disk.
        self.write = GroupCommit(self._commit).write

    @property
    def head(self) -> dict[int, int]:
        """This writer's id and last batch. That batch is on disk only if no write is under way."""
        return {self._id: self._last_batch}

    def _commit(self, group: list[pa.Table]) -> None:
        spans = self._numbered(pa.concat_tables(group, promote_options="default"))
        try:
            self._database.insert("spans", spans)
        except Exception:
            # The insert may still be committed after later ones, when readers have passed its
            # number. Taking a new writer id keeps it the last batch of the old id, so it is found.
            self._id, self._last_batch = secrets.randbits(63), 0
            raise
        for listener in self.listeners:
            listener(spans)

    def _numbered(self, spans: pa.Table) -> pa.Table:
        count = spans.num_rows
        batches = self._last_batch + 1 + np.arange(count) // BATCH_ROWS
        self._last_batch = int(batches[-1])
        return (
            spans.append_column("writer", pa.array(np.full(count, self._id)))
            .append_column("batch", pa.array(batches))
            .append_column("received_at", pa.repeat(pa.scalar(now(), TIME), count))
        )
