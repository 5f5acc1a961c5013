"""Judges changed calls together with the stored calls of their runs.

It marks duplicate calls, selects the calls that the change can affect, and replays those. A stored
call may get a new verdict too: a late `get_order` span clears the `refund` that seemed to lack it.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.decision.checks.history import REQUEST_ID_LIFETIME
from tierwatch.policy.model import Policy
from tierwatch_collector.approvals.store import ApprovalStore
from tierwatch_collector.calls.duplicates.unlinked import find_superseded
from tierwatch_collector.calls.stored_calls import CALL_COLUMNS, RevisedRuns, row_keys
from tierwatch_collector.common.columns import (
    Columns,
    Mask,
    among,
    columns_of,
    filled,
    mask,
    row_of,
)
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.runs import in_runs
from tierwatch_collector.verdicts.affected_calls import affected_calls
from tierwatch_collector.verdicts.replay import VERDICTS, replay

JUDGED = ("superseded", *VERDICTS)
COLUMNS = (*CALL_COLUMNS, *JUDGED)
_CURRENT_CALLS = "FROM call_revisions FINAL WHERE outermost"
_BETWEEN = "time BETWEEN {min:DateTime64(6)} AND {max:DateTime64(6)}"


class ReplayPlan:
    """Holds the `COLUMNS` of whole runs, after `changed` rows join or replace `stored` rows."""

    def __init__(self, changed: pa.Table, runs: set[str], stored: pa.Table, policy: Policy) -> None:
        self._policy = policy
        self.is_judged = among(changed["agent_run_id"], runs) & mask(changed["outermost"])
        arrivals = changed.select(COLUMNS).filter(self.is_judged)
        rows = pa.concat_tables([arrivals, stored.cast(arrivals.schema)])
        self._before = columns_of(rows)
        self._new = np.arange(arrivals.num_rows + stored.num_rows) < arrivals.num_rows
        self._replaced = ~self._new & (row_of(row_keys(rows), row_keys(changed)) >= 0)

        revised = RevisedRuns(self._before, self._new, self._replaced)
        superseded = find_superseded(revised)
        self._calls = pa.table(self._before | {"superseded": pa.array(superseded)})
        self._dirty, self._dependencies = affected_calls(revised, superseded, policy)

    def requests(self) -> pa.Table:
        """The affected calls that have a request id, which another run may have used too."""
        return self._calls.filter(
            (self._dirty | self._replaced) & filled(self._before["request_id"])
        )

    def judge(self, approvals: ApprovalStore) -> tuple[pa.Table, pa.Table]:
        """Returns the changed calls that `is_judged` marks, and stored calls with a new verdict."""
        chosen = self._dirty | self._dependencies
        rows = self._calls.filter(chosen)
        after = _with(rows, columns_of(replay(rows, self._dirty[chosen], self._policy, approvals)))
        differences = (pc.not_equal(after[n], self._before[n].filter(chosen)) for n in JUDGED)
        rejudged: Mask = np.any(list(map(mask, differences)), axis=0)
        return after.filter(self._new[chosen]), after.filter(rejudged & ~self._new[chosen])


def judge_in_context(
    changed: pa.Table, runs: set[str], database: Database, policy: Policy, approvals: ApprovalStore
) -> tuple[pa.Table, pa.Table]:
    """Returns the changed calls with their verdicts, and the stored calls with a new verdict."""
    stored = _calls_of(runs, database)
    plan = ReplayPlan(changed, runs, stored, policy)
    if others := _runs_with(plan.requests(), database) - runs:
        stored = pa.concat_tables([stored, _calls_of(others, database)])
        plan = ReplayPlan(changed, runs | others, stored, policy)

    judged, rejudged = plan.judge(approvals)
    judged = _with(changed.filter(plan.is_judged), columns_of(judged.select(JUDGED)))
    calls = pa.concat_tables([changed.filter(~plan.is_judged), judged])
    return calls, _in_full(rejudged, changed.schema, database)


def _calls_of(runs: set[str], database: Database) -> pa.Table:
    sql = f"SELECT {', '.join(COLUMNS)} {_CURRENT_CALLS} AND {in_runs()}"
    return database.table(sql, runs=list(runs))


def _runs_with(requests: pa.Table, database: Database) -> set[str]:
    if not requests.num_rows:
        return set()
    times = pc.min_max(requests["time"]).as_py()
    sql = f"""
        SELECT DISTINCT agent_run_id {_CURRENT_CALLS} AND {_BETWEEN}
        AND request_id IN {{ids:Array(String)}} AND agent IN {{agents:Array(String)}}
    """
    rows = database.rows(
        sql,
        ids=requests["request_id"].unique().to_pylist(),
        agents=requests["agent"].unique().to_pylist(),
        min=times["min"] - REQUEST_ID_LIFETIME,
        max=times["max"] + REQUEST_ID_LIFETIME,
    )
    return {row["agent_run_id"] for row in rows}


def _in_full(rejudged: pa.Table, schema: pa.Schema, database: Database) -> pa.Table:
    """Reads all the columns of these stored calls, and puts the new verdicts in."""
    if not rejudged.num_rows:
        return schema.empty_table()
    sql = f"""
        SELECT * {_CURRENT_CALLS} AND {_BETWEEN}
        AND toUnixTimestamp64Micro(time) IN {{at:Array(Int64)}}
    """
    times = pc.min_max(rejudged["time"]).as_py()
    moments = sorted(rejudged["time"].cast(pa.int64()).unique().to_pylist())
    rows = database.table(sql, at=moments, **times).select(schema.names).cast(schema)
    # Retention may have deleted a row a moment ago.
    places = row_of(row_keys(rows), row_keys(rejudged))
    judged = rejudged.select(JUDGED).take(places[places >= 0])
    return _with(rows.filter(places >= 0), columns_of(judged))


def _with(rows: pa.Table, columns: Columns) -> pa.Table:
    return pa.table(columns_of(rows) | columns, rows.schema)
