"""Compares rows that were derived again with those that the store still has."""

import operator
from collections.abc import Collection
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch_collector.calls.stored_calls import row_keys
from tierwatch_collector.calls.trace_reader import as_stored
from tierwatch_collector.common.clock import EPOCH, microseconds
from tierwatch_collector.common.columns import Mask, columns_of, mask, row_of
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.missing_batches import IN_BATCHES, Batch

_WANTED = f"""
    time BETWEEN {{min:DateTime64(6)}} AND {{max:DateTime64(6)}}
    AND trace_id IN (SELECT trace_id FROM spans WHERE {IN_BATCHES})
"""
# A stored row counts as missing if the ledger lists a later revision, which must have been lost.
_STORED = f"""
    SELECT stored.* FROM (SELECT * FROM {{table:Identifier}} FINAL WHERE {_WANTED}) AS stored
    LEFT JOIN (
        SELECT time, trace_id, span_id, max(revision) AS entered FROM entered_calls
        WHERE {_WANTED} GROUP BY ALL
    ) AS ledger USING (time, trace_id, span_id)
    WHERE stored.revision >= ledger.entered
"""


class StoredRows:
    def __init__(
        self,
        database: Database,
        table: str,
        batches: list[Batch],
        derived: pa.Table,
        lost_at: datetime,
    ) -> None:
        """`lost_at` is the last time at which spans or ledger entries were lost."""
        times = (
            pc.min_max(derived["time"]).as_py() if len(derived) else {"min": EPOCH, "max": EPOCH}
        )
        self._rows = database.table(_STORED, table=table, batches=batches, **times)
        self._keys = row_keys(self._rows)
        self._is_final = np.asarray(self._rows["revision"]) < microseconds(lost_at)

    def replaceable(self, rows: pa.Table) -> pa.Table:
        """Leaves out rows stored before `lost_at`, which came from more spans than remain."""
        places = row_of(row_keys(rows), self._keys)
        # A row that is not stored has the place -1, which picks the appended False.
        return rows.filter(~np.append(self._is_final, False)[places])

    def differing(self, rows: pa.Table, ignored: Collection[str] = ()) -> pa.Table:
        """The rows that the store lacks, or holds with other values."""
        places = row_of(row_keys(rows), self._keys)
        known = places >= 0
        ours, stored = columns_of(rows.filter(known)), self._rows.take(places[known])
        same = np.ones(stored.num_rows, bool)
        for name in ours.keys() - set(ignored):
            column = as_stored(ours[name], stored.schema.field(name))
            same &= _equal(column, stored[name].combine_chunks())
        differs = ~known
        differs[known] = ~same
        return rows.filter(differs)


def _equal(ours: pa.Array, stored: pa.Array) -> Mask:
    if pa.types.is_nested(ours.type):
        return np.array(list(map(operator.eq, ours.to_pylist(), stored.to_pylist())), bool)
    return mask(pc.equal(ours, stored)) | mask(ours.is_null()) & mask(stored.is_null())
