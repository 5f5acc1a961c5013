"""Rows of `call_revisions` in the form that is digested and exported."""

from typing import Any

import pyarrow as pa

KEY = "time, trace_id, span_id"


def in_trail(known: str) -> str:
    """SQL for the calls that belong in the audit trail. `known` narrows `entered_calls`.

    A call that was entered once stays in the trail, even if it is later merged into another call or
    gets a lower tier. Such a change is entered too.
    """
    return f"""(
        (risk_tier >= 'T3' AND outermost AND NOT superseded)
        OR ({KEY}) IN (SELECT {KEY} FROM entered_calls WHERE {known})
    )"""


def records(rows: pa.Table) -> list[dict[str, Any]]:
    """Empty values are left out, so a column that a later release adds changes no digest."""
    # Older rows take `amounts` from a column default, so it would change their digests. The digest
    # of the arguments covers the amounts anyway.
    rows = rows.drop_columns(["amounts"])
    names = rows.column_names
    return [
        {name: value for name, value in zip(names, values, strict=True) if value}
        for values in zip(*map(_plain, rows.columns), strict=True)
    ]


def _plain(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_fixed_size_binary(column.type):
        return [value.hex() for value in column.to_pylist()]
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.int64())
    values: list[Any] = column.to_pylist()
    return values
