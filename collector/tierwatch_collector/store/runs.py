"""Finds the rows of given runs without a scan of the whole table."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

# ClickHouse's HTTP interface takes 128 KiB in one parameter, and escaping can double a text.
_CHUNK_BYTES = 50_000


def in_runs(runs: str = "{runs:Array(String)}") -> str:
    """A condition for `calls` and `usage`. `runs` is SQL: a parameter or a subquery."""
    known = f"FROM runs WHERE agent_run_id IN {runs}"
    return f"""
        agent_run_id IN {runs}
        AND time BETWEEN (SELECT min(first_seen) {known}) AND (SELECT max(last_seen) {known})
    """


def chunks(values: Iterable[T]) -> Iterator[list[T]]:
    """Splits the values into lists that each fit in one query parameter."""
    chunk: list[T] = []
    size = 0
    for value in values:
        chunk.append(value)
        size += len(str(value).encode()) + 4
        if size > _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
