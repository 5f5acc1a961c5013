"""Rows of `call_revisions` in the form that is digested and exported."""

from typing import Any

import pyarrow as pa

KEY = "time, trace_id, span_id"


def in_trail(known: str) -> str:
    """SQL for the rows that the ledger vouches for. `known` narrows `entered_calls` to them.

    Once entered, a call stays in the trail: its merging, or its fall to a lower tier, is entered.
    """
    return f"""(
        (risk_tier >= 'T3' AND outermost AND NOT superseded)
        OR ({KEY}) IN (SELECT {KEY} FROM entered_calls WHERE {known})
    )"""


def records(rows: pa.Table) -> list[dict[str, Any]]:
    """Empty values are left out, so a column that a later release adds changes no digest."""
    # The arguments' digest covers the amounts, which older rows take from a column default.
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
