"""Data parts that ClickHouse has set aside as broken, which it does without telling anyone."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tierwatch_collector.store.database import Database

# These say what each table holds. Only the derived tables can be rebuilt.
_DERIVED = {
    "call_revisions": "calls",
    "usage_revisions": "token usage",
    "run_events": "starts and ends of runs",
    "runs": "the index of runs",
    "changes": "the list of changed runs",
    "trace_batches": "the index of traces",
    "entered_calls": "the index of calls in the ledger",
    "cursors": "how far spans were read",
    "migrations": "the list of migrations",
    "leases": "which server is in control",
}
_ORIGINAL = {
    "spans": "the spans that agents sent",
    "ledger": "approvals, decisions and the audit trail",
    "alert_revisions": "alerts",
    "delivery_revisions": "which notifications were sent",
    "gate_notes": "the gate's decisions",
    "losses": "counts of dropped spans",
}
ONLY_A_BACKUP = (
    "Only a backup brings that back: see `tierwatch restore`. "
    "To go on without it, run `tierwatch rebuild --accept-loss`."
)


class DetachedPart(NamedTuple):
    table: str
    name: str
    # None where the part's own count cannot be read.
    rows: int | None = None

    @property
    def is_derived(self) -> bool:
        return self.table in _DERIVED


def detached_parts(database: Database) -> list[DetachedPart]:
    # A replica repairs itself from the others, so a broken part that it keeps is no loss.
    if database.replicated:
        return []
    rows = database.rows(
        """
        SELECT table, name, path FROM system.detached_parts
        WHERE database = currentDatabase() AND (reason = '' OR startsWith(reason, 'broken'))
        ORDER BY table, name
        """
    )
    return [DetachedPart(row["table"], row["name"], _row_count(Path(row["path"]))) for row in rows]


def corrupt_parts(database: Database) -> list[DetachedPart]:
    """The parts in use that fail their checksums. At a start, ClickHouse checks only sizes."""
    return [
        DetachedPart(table, row["part_path"])
        for table in database.tables()
        for row in database.rows(
            f"CHECK TABLE {table} SETTINGS check_query_single_value_result = 0"
        )
        if not row["is_passed"]
    ]


def detach(database: Database, part: DetachedPart) -> None:
    database.execute(f"ALTER TABLE {part.table} DETACH PART {{name:String}}", name=part.name)


def drop(database: Database, part: DetachedPart) -> None:
    database.execute(
        f"ALTER TABLE {part.table} DROP DETACHED PART {{name:String}} "
        "SETTINGS allow_drop_detached = 1",
        name=part.name,
    )


def describe(parts: Sequence[DetachedPart]) -> list[str]:
    """A sentence for each damaged table, with what to do about it."""
    sentences = []
    for table, count in Counter(part.table for part in parts).items():
        counts = [part.rows for part in parts if part.table == table]
        rows = "rows" if None in counts else f"up to {sum(filter(None, counts)):,} rows"
        holds = (_DERIVED | _ORIGINAL).get(table, "its data")
        advice = "Run `tierwatch rebuild`." if table in _DERIVED else ONLY_A_BACKUP
        sentences.append(
            f"The table {table} ({holds}) has lost {rows} in {count} damaged "
            f"part{'s' * (count != 1)}. {advice}"
        )
    return sentences


def _row_count(folder: Path) -> int | None:
    with suppress(OSError, ValueError):
        return int((folder / "count.txt").read_text())
    return None
