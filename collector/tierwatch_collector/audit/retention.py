"""Deletes spans, and all that is derived from them, when their retention period ends.

Age counts from arrival, so imported history stays as long as anything else. A deletion is not
listed in `changes`, so it makes no rule run again.
"""

import logging
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from tierwatch.trail.expiry import RetentionHistory
from tierwatch.trail.format import CALLS_ENTERED, DATA_EXPIRED, POLICY_CHANGED
from tierwatch_collector.audit.ledger import Entry, Ledger
from tierwatch_collector.common.clock import microseconds, now
from tierwatch_collector.store.call_feed import CallFeed
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.runs import chunks

log = logging.getLogger(__name__)

_ARRIVED = "received_at < {before:DateTime64(6)}"
_REVISED = "revision < {revision:Int64}"
# A condition for each table. None has a subquery, which replicas could answer differently.
_OLD_ROWS = {
    "call_revisions": _REVISED,
    "entered_calls": _REVISED,
    "usage_revisions": _REVISED,
    "runs": _REVISED,
    "gate_notes": _REVISED,
    "changes": _REVISED + " AND revision NOT IN {last_heard:Array(Int64)}",
    "run_events": _ARRIVED,
    "losses": "time < {before:DateTime64(6)}",
    "trace_batches": "batch <= transform(writer, {writers:Array(Int64)}, {ends:Array(Int64)}, 0)",
}
# All the revisions of one alert or delivery must be deleted together. An open alert stays.
_OLD_ITEMS = {
    ("alert_revisions", "id"): """
        SELECT id FROM alerts
        WHERE state IN ('resolved', 'withdrawn') AND updated_at < {before:DateTime64(6)}
    """,
    ("delivery_revisions", "subject"): """
        SELECT subject FROM delivery_revisions WHERE subject NOT IN (SELECT id FROM alerts)
        GROUP BY subject HAVING max(revision) < {revision:Int64}
    """,
}


class Horizon(NamedTuple):
    """Data that arrived before `before` has expired. The ledger recorded this at the time `at`."""

    before: datetime
    at: datetime


def horizon(database: Database) -> Horizon | None:
    entry = Ledger(database).latest(DATA_EXPIRED)
    return Horizon(datetime.fromisoformat(entry.body["before"]), entry.time) if entry else None


@dataclass
class Retention:
    database: Database
    ledger: Ledger
    feed: CallFeed
    # The cutoff of the last round that was finished.
    done: datetime | None = None

    def expire(self) -> None:
        """The ledger records the expiry first. If this is interrupted, the next round finishes."""
        history, time = RetentionHistory(), now()
        for entry in self.ledger.entries(POLICY_CHANGED):
            history.record(entry.time, entry.body)
        if (before := history.cutoff(time)) == self.done:
            return
        self.feed.wait()
        bounds = self._bounds(before)
        counts = {
            table: self._count(table, condition, bounds)
            for table, condition in {**_OLD_ROWS, "spans": _ARRIVED}.items()
        }
        if counts["spans"] or counts["call_revisions"] or counts["usage_revisions"]:
            self._record_expiry(before, time, counts["spans"])
        for table, condition in _OLD_ROWS.items():
            if counts[table]:
                self._delete(table, condition, **bounds)
        for (table, key), query in _OLD_ITEMS.items():
            for chunk in chunks(self.database.table(query, **bounds)[key].to_pylist()):
                self._delete(table, f"{key} IN {{keys:Array(String)}}", keys=chunk)
        self._drop_spans(before)
        self._forget_writers()
        self.done = before

    def _bounds(self, before: datetime) -> dict[str, Any]:
        database = self.database
        # `tierwatch verify` dates a call by its ledger entry. After a crash, that entry can be
        # later than the cutoff although the call is older, and then the call must stay.
        entered = database.row(
            """
            SELECT minOrNull(toInt64OrNull(subject)) AS first FROM ledger
            WHERE kind = {kind:String} AND time >= {before:DateTime64(6)}
            """,
            kind=CALLS_ENTERED,
            before=before,
        )["first"]
        ends = database.rows(
            f"SELECT writer, max(batch) AS last FROM spans WHERE {_ARRIVED} GROUP BY writer",
            before=before,
        )
        # Keep each agent's last change, which tells the rules whether the agent has gone silent.
        last_heard = database.rows(
            """
            SELECT DISTINCT max(revision) AS last FROM changes GROUP BY agent
            HAVING last < {cutoff:Int64} ORDER BY last DESC LIMIT 5000
            """,
            cutoff=microseconds(before),
        )
        return {
            "before": before,
            "revision": min(filter(None, (microseconds(before), entered))),
            "writers": [row["writer"] for row in ends],
            "ends": [row["last"] for row in ends],
            "last_heard": [row["last"] for row in last_heard],
        }

    def _record_expiry(self, before: datetime, time: datetime, spans: int) -> None:
        if not (known := horizon(self.database)) or known.before < before:
            body = {"before": before.isoformat(), "spans": spans}
            self.ledger.append(Entry(DATA_EXPIRED, "retention", "server", body, time))
            log.info("Deleting %d spans that arrived before %s", spans, before.date())

    def _count(self, table: str, condition: str, bounds: dict[str, Any]) -> int:
        sql = f"SELECT count() AS found FROM {table} WHERE {condition}"
        return int(self.database.row(sql, **bounds)["found"])

    def _delete(self, table: str, condition: str, **parameters: Any) -> None:
        self.database.execute(
            f"ALTER TABLE {table} DELETE WHERE {condition} SETTINGS mutations_sync = 1",
            **parameters,
        )

    def _drop_spans(self, before: datetime) -> None:
        for row in self.database.rows(
            f"SELECT DISTINCT toYYYYMM(received_at) AS month FROM spans WHERE {_ARRIVED}",
            before=before,
        ):
            self.database.execute(
                f"ALTER TABLE spans DROP PARTITION {row['month']} "
                "SETTINGS max_partition_size_to_drop = 0"
            )

    def _forget_writers(self) -> None:
        """Deletes the cursors of writers whose spans are gone. Each start makes new writers."""
        # The call builder's cursors are stored as `settle:WRITER`.
        with self.feed.paused():
            gone = self.database.table(
                """
                SELECT DISTINCT name FROM cursors WHERE match(name, '^settle:[0-9]+$')
                AND name NOT IN (SELECT concat('settle:', writer) FROM spans GROUP BY writer)
                """
            )
        for chunk in chunks(gone["name"].to_pylist()):
            self._delete("cursors", "name IN {names:Array(String)}", names=chunk)
