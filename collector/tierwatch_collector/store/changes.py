"""Queries on `changes`, `runs` and `run_events`, which tell readers what happened to each run.

A run "has history" if the verdict of one of its calls depends on its other calls, through an
approval, a sequence or a request id. Only such runs are judged again when they change.
"""

import numpy as np
import pyarrow as pa

from tierwatch_collector.common.columns import among
from tierwatch_collector.store.database import Database, StaleRead
from tierwatch_collector.store.missing_batches import IN_BATCHES, Batch

OWNERS = ["agent_run_id", "agent", "user"]


def record(database: Database, touched: pa.Table, revision: int, with_history: set[str]) -> None:
    """Writes one row for each run, agent and user in `touched`."""
    groups = touched.group_by(OWNERS, use_threads=False)
    changes = groups.aggregate([("time", "min"), ("time", "max")])
    changes = changes.rename_columns([*OWNERS, "first_seen", "last_seen"])
    has_history = pa.array(among(changes["agent_run_id"], with_history))
    changes = changes.append_column("has_history", has_history)
    database.insert("changes", with_revision(changes, revision))


def runs_with_history(database: Database, revision: int, changed_runs: int) -> set[str]:
    """The runs with history among the `changed_runs` runs that this revision changed."""
    row = database.row(
        """
        SELECT uniqExact(agent_run_id) AS found,
               groupUniqArrayIf(agent_run_id, has_history) AS with_history
        FROM runs WHERE agent_run_id IN (
            SELECT agent_run_id FROM changes WHERE revision = {revision:Int64}
        )
        """,
        revision=revision,
    )
    if row["found"] < changed_runs:
        raise StaleRead("the store does not show the runs that were just written")
    return set(row["with_history"])


def copy_run_events(database: Database, batches: list[Batch]) -> None:
    database.execute(
        f"""
        INSERT INTO run_events
        SELECT agent_run_id, trace_id, span_id, time, ended_at, received_at, imported,
               if(agent = '', service, agent), user, environment, run_state, attributes
        FROM spans WHERE {IN_BATCHES} AND run_state != ''
        """,
        batches=batches,
    )


def with_revision(rows: pa.Table, revision: int) -> pa.Table:
    return rows.append_column("revision", pa.array(np.full(rows.num_rows, revision)))
