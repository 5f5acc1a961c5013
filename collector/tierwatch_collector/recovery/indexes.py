"""Refills the tables that only help to find other rows. A repeated row does no harm in them."""

from tierwatch.trail.format import CALLS_ENTERED
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.missing_batches import IN_BATCHES, Batch
from tierwatch_collector.store.runs import chunks

# The ledger lists a call as `[id, …]`, where the id is `time/trace_id/span_id`.
_ENTERED_CALLS = """
INSERT INTO entered_calls (time, trace_id, span_id, revision)
WITH splitByChar('/', JSONExtractString(arrayJoin(JSONExtractArrayRaw(body, 'calls')), 1)) AS id
SELECT fromUnixTimestamp64Micro(toInt64(id[1]), 'UTC'), unhex(id[2]), unhex(id[3]), toInt64(subject)
FROM ledger WHERE kind = {kind:String}
"""
_CHANGES = """
INSERT INTO changes (revision, agent_run_id, agent, user, first_seen, last_seen)
SELECT revision, agent_run_id, agent, user, min(time), max(time) FROM (
    SELECT revision, agent_run_id, agent, user, time FROM call_revisions
    UNION ALL SELECT revision, agent_run_id, agent, user, time FROM usage_revisions
)
WHERE revision NOT IN (SELECT revision FROM changes) GROUP BY ALL
"""
_RUNS = """
INSERT INTO runs (agent_run_id, first_seen, last_seen, has_history, revision)
SELECT agent_run_id, first_seen, last_seen, has_history, revision FROM changes
"""


def refill_from_tables(database: Database) -> None:
    database.execute(_ENTERED_CALLS, kind=CALLS_ENTERED)
    database.execute(_CHANGES)
    database.execute(_RUNS)


def refill_trace_batches(database: Database, batches: list[Batch]) -> None:
    database.execute(
        "INSERT INTO trace_batches (trace_id, writer, batch) "
        f"SELECT DISTINCT trace_id, writer, batch FROM spans WHERE {IN_BATCHES}",
        batches=batches,
    )


def forget_lost_batches(database: Database) -> None:
    """Removes lost batches from the index, so that new spans do not find them missing again."""
    rows = database.rows(
        """
        SELECT DISTINCT writer, batch FROM trace_batches
        WHERE (writer, batch) NOT IN (SELECT writer, batch FROM spans)
        """
    )
    for chunk in chunks((row["writer"], row["batch"]) for row in rows):
        database.execute(
            f"ALTER TABLE trace_batches DELETE WHERE {IN_BATCHES} SETTINGS mutations_sync = 1",
            batches=chunk,
        )
