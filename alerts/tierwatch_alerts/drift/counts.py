"""A month's calls, counted for each combination of the fields that the review uses."""

from collections.abc import Iterable
from typing import NamedTuple

from tierwatch_alerts.drift.months import IN_MONTH, Month
from tierwatch_collector.interface import Database


class Cell(NamedTuple):
    agent: str
    tool_name: str
    risk_tier: str
    basis: str
    outcome: str
    decision: str
    approval_verdict: str
    approved: bool
    definition_digest: str
    policy_version: str
    # The time of the cell's last call, in microseconds.
    last: int
    calls: int


Counts = list[Cell]


def read_counts(database: Database, month: Month) -> Counts:
    rows = database.rows(
        f"""
        SELECT {", ".join(Cell._fields[:-2])},
               toUnixTimestamp64Micro(max(time)) AS last, count() AS calls
        FROM calls WHERE {IN_MONTH} GROUP BY ALL
        """,
        **month.parameters,
    )
    return sorted(Cell(**row) for row in rows)


def total(cells: Iterable[Cell]) -> int:
    return sum(cell.calls for cell in cells)


def closing_policy(counts: Counts) -> str:
    """The version of the policy under which the month's last call was judged."""
    return max(counts, key=lambda cell: cell.last).policy_version if counts else ""
