"""Gives the settler the whole traces of new spans."""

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
    """What this process has just written comes from memory, at a fifth of the cost."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._schema = database.table(f"{_SELECT} LIMIT 0").schema
        # The oldest first, each with its size.
        self._remembered: dict[Batch, tuple[pa.Table, int]] = {}
        self._remembered_bytes = 0
        self._lock = threading.Lock()

    def remember(self, spans: pa.Table) -> None:
        """`spans` are whole batches of one writer, which are durable."""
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
        settled: Mapping[int, int],
        note_missing: Callable[[set[Batch]], None] = lambda _: None,
    ) -> Columns:
        """The spans of `new`, marked `is_new`, and those of their traces that are settled.

        `note_missing` is told of the batches that should have given spans and did not.
        """
        arrived = self._read(new)
        places = _places(arrived)
        self._database.insert("trace_batches", places)
        found = _trace_counts(places)
        expected = self._earlier_batches(new, settled, found)
        earlier, short = self._read_earlier(expected, new, places)
        if short:
            # A call that lacks a layer can look like a violation, so this is worth a second try.
            self._database.sync("spans")
            earlier, short = self._read_earlier(expected, new, places)
        note_missing(short | (set(new) - found.keys()))
        spans = columns_of(pa.concat_tables([arrived, earlier], promote_options="default"))
        is_new = np.arange(len(arrived) + len(earlier)) < len(arrived)
        return {field.name: as_stored(spans[field.name], field) for field in self._schema} | {
            "is_new": pa.array(is_new)
        }

    def _earlier_batches(
        self, new: Sequence[Batch], settled: Mapping[int, int], found: Counter[Batch]
    ) -> Counter[Batch]:
        """How many of the new spans' traces each settled batch has."""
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
                if batch not in given and batch[1] <= settled.get(batch[0], 0)
            }
        )

    def _read_earlier(
        self, expected: Counter[Batch], new: Sequence[Batch], places: pa.Table
    ) -> tuple[pa.Table, set[Batch]]:
        """The earlier spans, and the batches that gave fewer traces than expected."""
        spans = self._read(list(expected), f"trace_id IN {_NEW_TRACES}", new=new)
        spans = spans.filter(pc.is_in(spans["trace_id"], places["trace_id"]))
        return spans, set(expected - _trace_counts(_places(spans)))

    def _forget(self, batches: Iterable[Batch]) -> None:
        with self._lock:
            for batch in self._remembered.keys() & batches:
                self._remembered_bytes -= self._remembered.pop(batch)[1]

    def _read(
        self, batches: Sequence[Batch], wanted: str = "true", **parameters: object
    ) -> pa.Table:
        """All the `wanted` rows of these batches, and perhaps their others too."""
        with self._lock:
            found = {
                each: self._remembered[each][0] for each in batches if each in self._remembered
            }
        tables = list(found.values())
        if forgotten := [each for each in batches if each not in found]:
            sql = f"{_SELECT} WHERE {IN_BATCHES} AND {wanted}"
            tables.append(self._database.table(sql, batches=forgotten, **parameters))
        return pa.concat_tables([self._schema.empty_table(), *tables], promote_options="default")


def _places(spans: pa.Table) -> pa.Table:
    return spans.group_by(["trace_id", "writer", "batch"], use_threads=False).aggregate([])


def _trace_counts(places: pa.Table) -> Counter[Batch]:
    counts = places.group_by(["writer", "batch"], use_threads=False).aggregate([([], "count_all")])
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
