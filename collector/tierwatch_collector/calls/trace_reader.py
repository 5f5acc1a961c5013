"""Reads the whole traces to which new spans belong.

For example, batch 9 brings the root span of a trace whose tool spans came in batch 4. The table
`trace_batches` says that the trace is in both, so `whole_traces` reads its spans from both.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch_collector.common.columns import Columns, columns_of
from tierwatch_collector.store.database import Database, StaleRead
from tierwatch_collector.store.missing_batches import IN_BATCHES, Batch

_NEW_TRACES = (
    "(SELECT trace_id FROM spans WHERE (writer, batch) IN {new:Array(Tuple(Int64, Int64))})"
)
_SELECT = "SELECT * EXCEPT (name, status_code, attributes, resource, events) FROM spans"
_REMEMBERED_BYTES = 32 * 2**20
_REMEMBERED_BATCHES = 256


class TraceReader:
    """Keeps the batches that this process has just written in memory, to save reading them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._schema = database.table(f"{_SELECT} LIMIT 0").schema
        # Each batch is kept with its size in bytes. The oldest batch is first.
        self._remembered: dict[Batch, tuple[pa.Table, int]] = {}
        self._remembered_bytes = 0
        self._lock = threading.Lock()

    def remember(self, spans: pa.Table) -> None:
        """`spans` must be whole batches of one writer that are already on disk."""
        spans = spans.select([name for name in spans.column_names if name in self._schema.names])
        writer, row_bytes = spans["writer"][0].as_py(), spans.get_total_buffer_size() // len(spans)
        batches = np.unique(np.asarray(spans["batch"]), return_index=True, return_counts=True)
        with self._lock:
            for batch, first, count in np.column_stack(batches).tolist():
                self._remembered[writer, batch] = spans.slice(first, count), count * row_bytes
                self._remembered_bytes += count * row_bytes
            while (
                self._remembered_bytes > _REMEMBERED_BYTES
                or len(self._remembered) > _REMEMBERED_BATCHES
            ):
                self._remembered_bytes -= self._remembered.pop(next(iter(self._remembered)))[1]

    def heads(self) -> dict[int, int]:
        """Each writer's last batch, of those that this process has written lately."""
        with self._lock:
            return dict(self._remembered.keys())

    def whole_traces(
        self,
        new: Sequence[Batch],
        processed: Mapping[int, int],
        on_missing: Callable[[set[Batch]], None] = lambda _: None,
    ) -> Columns:
        """The spans of `new`, marked `is_new`, and the earlier spans of their traces.

        `processed` has each writer's last batch from which calls were derived. `on_missing` gets
        the batches that should have had spans, but had none or too few.
        """
        arrived = self._read(new)
        index_rows = _index_rows(arrived)
        self._database.insert("trace_batches", index_rows)
        found = _trace_counts(index_rows)
        expected = self._earlier_batches(new, processed, found)
        earlier, short = self._read_earlier(expected, new, index_rows)
        if short:
            # A call that lacks one of its spans can look like a violation, so read once more.
            self._database.sync("spans")
            earlier, short = self._read_earlier(expected, new, index_rows)
        on_missing(short | (set(new) - found.keys()))
        spans = columns_of(pa.concat_tables([arrived, earlier], promote_options="default"))
        is_new = np.arange(len(arrived) + len(earlier)) < len(arrived)
        return {field.name: as_stored(spans[field.name], field) for field in self._schema} | {
            "is_new": pa.array(is_new)
        }

    def _earlier_batches(
        self, new: Sequence[Batch], processed: Mapping[int, int], found: Counter[Batch]
    ) -> Counter[Batch]:
        """How many of the new spans' traces each processed batch has."""
        self._database.sync("trace_batches")
        rows = self._database.rows(
            f"""
            SELECT writer, batch, uniqExact(trace_id) AS traces FROM trace_batches
            WHERE trace_id IN {_NEW_TRACES} GROUP BY writer, batch
            """,
            new=new,
        )
        counts = Counter({(row["writer"], row["batch"]): row["traces"] for row in rows})
        # The new batches were indexed a moment ago, so an answer without them is out of date.
        if lacking := found - counts:
            # If the store has really lost them, the next try must not get them from memory.
            self._forget(lacking)
            raise StaleRead("the store does not show the spans that were just written")
        given = set(new)
        return Counter(
            {
                batch: count
                for batch, count in counts.items()
                if batch not in given and batch[1] <= processed.get(batch[0], 0)
            }
        )

    def _read_earlier(
        self, expected: Counter[Batch], new: Sequence[Batch], index_rows: pa.Table
    ) -> tuple[pa.Table, set[Batch]]:
        """The earlier spans, and the batches that gave fewer traces than expected."""
        spans = self._read(list(expected), f"trace_id IN {_NEW_TRACES}", new=new)
        spans = spans.filter(pc.is_in(spans["trace_id"], index_rows["trace_id"]))
        return spans, set(expected - _trace_counts(_index_rows(spans)))

    def _forget(self, batches: Iterable[Batch]) -> None:
        with self._lock:
            for batch in self._remembered.keys() & batches:
                self._remembered_bytes -= self._remembered.pop(batch)[1]

    def _read(
        self, batches: Sequence[Batch], wanted: str = "true", **parameters: object
    ) -> pa.Table:
        """Reads the `wanted` rows of these batches. A batch that is in memory comes whole."""
        with self._lock:
            found = {
                each: self._remembered[each][0] for each in batches if each in self._remembered
            }
        tables = list(found.values())
        if forgotten := [each for each in batches if each not in found]:
            sql = f"{_SELECT} WHERE {IN_BATCHES} AND {wanted}"
            tables.append(self._database.table(sql, batches=forgotten, **parameters))
        return pa.concat_tables([self._schema.empty_table(), *tables], promote_options="default")


def _index_rows(spans: pa.Table) -> pa.Table:
    return spans.group_by(["trace_id", "writer", "batch"], use_threads=False).aggregate([])


def _trace_counts(index_rows: pa.Table) -> Counter[Batch]:
    counts = index_rows.group_by(["writer", "batch"], use_threads=False).aggregate(
        [([], "count_all")]
    )
    return Counter({(row["writer"], row["batch"]): row["count_all"] for row in counts.to_pylist()})


def as_stored(column: pa.Array, field: pa.Field) -> pa.Array:
    """ClickHouse stores a null as its column's empty value."""
    if column.null_count and not field.nullable:
        empty: object = (
            [] if pa.types.is_list(field.type) else "" if field.type == pa.string() else 0
        )
        filler = pa.scalar(empty).cast(field.type)
        if column.null_count == len(column):
            return pa.repeat(filler, len(column))
        column = column.cast(field.type).fill_null(filler)
    return column.cast(field.type)
