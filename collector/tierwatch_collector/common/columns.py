"""Small tools for working on Arrow columns."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Columns = dict[str, pa.Array]
Mask = NDArray[np.bool_]
# Row numbers, where -1 means no row.
Rows = NDArray[np.int64]

TIME = pa.timestamp("us", "UTC")
# This is built once, because Arrow is slow to convert a Python value for each comparison.
EMPTY = pa.scalar("")


def mask(flags: pa.Array) -> Mask:
    """A numpy mask, in which null is false."""
    filled = flags.fill_null(False) if flags.null_count else flags
    return np.asarray(filled.to_numpy(zero_copy_only=False))


def among(column: pa.Array, values: Iterable[str]) -> Mask:
    return mask(pc.is_in(column, pa.array(list(values), pa.string())))


def filled(column: pa.Array) -> Mask:
    """A mask of the rows whose text is neither null nor empty."""
    return mask(pc.not_equal(column, EMPTY))


def take(column: pa.Array, rows: Rows) -> pa.Array:
    return column.take(pa.array(rows, mask=rows < 0))


def where(condition: Mask, then: Any, otherwise: Any) -> pa.Array:
    return pc.if_else(pa.array(condition), then, otherwise)


def first_filled(*columns: pa.Array) -> pa.Array:
    """In each row, the first text that is neither null nor empty, or else the empty one."""
    chosen = reduce(lambda first, then: where(filled(first), first, then), columns)
    return chosen.fill_null(EMPTY)


def spread(values: pa.Array, places: Mask) -> pa.Array:
    """Undo a filter: put `values` back where `places` is true, with nulls between."""
    return take(values, np.where(places, np.cumsum(places) - 1, -1))


def replace(column: pa.Array, places: Mask, change: Callable[[Any], Any]) -> pa.Array:
    """Pass the chosen rows through a Python function."""
    if not places.any():
        return column
    changed = pa.array([change(value) for value in column.filter(places).to_pylist()], column.type)
    return pc.replace_with_mask(column, pa.array(places), changed)


def map_distinct(column: pa.Array, change: Callable[[Any], Any], kind: Any = None) -> pa.Array:
    """Call a Python function once for each distinct value. Nulls stay null."""
    encoded = column.dictionary_encode()
    changed = [change(value) for value in encoded.dictionary.to_pylist()]
    return pa.array(changed, kind or pa.string()).take(encoded.indices)


def joined(*columns: pa.Array) -> pa.Array:
    """Joins several columns into one key. All but the last must have a fixed width."""
    return pc.binary_join_element_wise(*(column.cast(pa.binary()) for column in columns), b"")


def row_of(keys: pa.Array, known: pa.Array) -> Rows:
    """For each key, the first row of `known` that has it."""
    return np.asarray(pc.index_in(keys, known).fill_null(-1), np.int64)


def to_text(column: pa.Array) -> pa.Array:
    """Bytes as text, with whatever is not UTF-8 replaced."""
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        return map_distinct(column, lambda raw: raw.decode(errors="replace"))


def columns_of(table: pa.Table) -> Columns:
    return {name: table[name].combine_chunks() for name in table.column_names}


def records(kind: Any, columns: Columns, rows: Rows) -> list[Any]:
    """The chosen rows as instances of a named tuple, whose fields name the columns."""
    return list(map(kind, *(columns[name].take(rows).to_pylist() for name in kind._fields)))


def as_numbers(times: pa.Array) -> Rows:
    """Times as microseconds since 1970."""
    return np.asarray(times.cast(pa.int64()))
