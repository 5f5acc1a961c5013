"""Finds where a budget was exceeded, in every period that recent changes touch.

For example, a budget is per agent and per day, and a late span of agent `bot` arrives for 3 March.
The owner is `bot` and the period is 3 March, so only that total is computed again.
"""

from datetime import datetime, timedelta
from typing import Any

from tierwatch.policy.model import Budget
from tierwatch_alerts.engine.context import IS_NEW, EvalContext
from tierwatch_collector.common.clock import EPOCH
from tierwatch_collector.interface import in_runs, spending

Row = dict[str, Any]
# Silences match on user and environment, so each is set only if all charges have the same one.
_WHO = ", ".join(
    [f"argMax({name}, at) AS {name}" for name in ("agent", "agent_run_id")]
    + [
        f"if(uniqExactIf({name}, {name} != '') = 1, max({name}), '') AS {name}"
        for name in ("user", "environment")
    ]
)


def overruns(budget: Budget, context: EvalContext) -> tuple[list[Row], str, Row] | None:
    """The totals that are too high, and the `examined` and `parameters` of their `RuleResult`."""
    changes, times = _changes(budget, context)
    if not times:
        return None
    length, zone = spending.sliding_window(budget), context.policy.timezone
    # A sliding window has no periods of its own. Its overruns of one day share an alert.
    periodic = budget.model_copy(update={"measure": "calls", "window": "day"}) if length else budget
    reach = length or timedelta()
    start, _ = spending.window_around(periodic, min(times), zone)
    _, end = spending.window_around(periodic, max(times) + reach, zone)

    owner = spending.owner_sql(budget)
    owners = f"(SELECT {owner} FROM {changes})"
    changed = f"{owner} IN {owners}"
    charges = (spending.levels if length else spending.charges)(
        budget,
        context.policy,
        f"""{in_runs(owners) if budget.per == "run" else changed}
        AND time >= {{lookback:DateTime64(6)}} AND time < {{end:DateTime64(6)}}""",
    )
    total, source = f"round(sum(amount), {spending.DECIMALS})", charges.sql
    if length:
        above = "amount > 0 AND level > {threshold:Float64} AND time >= {start:DateTime64(6)}"
        total, source = "max(level)", f"(SELECT * FROM {charges.sql} WHERE {above})"
    parameters = context.parameters | {"start": start, "end": end}
    rows = context.rows(
        f"""
        SELECT owner, {spending.period_sql(periodic.window)} AS period, {total} AS total,
               {"0" if spending.counts_usage(budget) else "count()"} AS call_count,
               min(time) AS first_seen, max(time) AS last_seen, min(imported) AS imported, {_WHO},
               groupUniqArray(charges.agent) AS agents,
               arrayMap(id -> lower(hex(id)), [argMin(trace_id, time), argMax(trace_id, time)])
                   AS trace_ids
        FROM {source} AS charges
        GROUP BY owner, period HAVING total > {{threshold:Float64}}
        """,
        **charges.parameters | parameters | {"zone": zone},
        lookback=max(start - reach, EPOCH),
        threshold=budget.limit if budget.warn is None else budget.warn,
    )
    examined = (
        f"{changed} AND last_seen >= {{start:DateTime64(6)}} AND last_seen < {{end:DateTime64(6)}}"
    )
    return rows, examined, parameters


def _changes(budget: Budget, context: EvalContext) -> tuple[str, list[datetime]]:
    """A subquery of the owners whose totals may have changed, and times that span the changes."""
    owners = "SELECT agent, agent_run_id, user FROM"
    changes, times = f"{owners} changes WHERE {IS_NEW}", list(context.changed_times or ())
    if budget.measure == "cost" and context.policy_is_new and context.policy.prices:
        # Usage that arrived with no cost is priced by the current policy, so its totals change.
        unpriced = "usage WHERE cost IS NULL"
        changes += f" UNION ALL {owners} {unpriced}"
        (row,) = context.rows(f"SELECT minOrNull(time), maxOrNull(time) FROM {unpriced}")
        times += filter(None, row.values())
    return f"({changes})", times


def may_have_new_gaps(budget: Budget, context: EvalContext, family: str) -> bool:
    """Whether the result of `uncounted` may have changed. That function reads all history."""
    if budget.measure == "cost" and context.policy_is_new:
        return True
    if budget.measure not in ("cost", "sum") or context.changed_times is None:
        return False
    first, last = context.changed_times
    recent = "uncounted AND time BETWEEN {first:DateTime64(6)} AND {last:DateTime64(6)}"
    charges = spending.charges(budget, context.policy, recent)
    # Existing alerts are checked too, because a late span may show the amount or block the call.
    sql = f"""
        SELECT 1 FROM {charges.sql} LIMIT 1 UNION ALL
        SELECT 1 FROM alert_revisions WHERE family = {{family:String}}
           AND last_seen BETWEEN {{first:DateTime64(6)}} AND {{last:DateTime64(6)}} LIMIT 1
    """
    return bool(context.rows(sql, **charges.parameters, first=first, last=last, family=family))


def uncounted(budget: Budget, context: EvalContext) -> list[Row]:
    """For each agent and `source`, the charges whose amount is not known."""
    charges = spending.charges(budget, context.policy, "uncounted")
    return context.rows(
        f"""
        SELECT agent, source, min(time) AS first_seen, max(time) AS last_seen,
               {"0" if spending.counts_usage(budget) else "count()"} AS call_count,
               min(imported) AS imported, [lower(hex(argMin(trace_id, time)))] AS trace_ids
        FROM {charges.sql} GROUP BY agent, source
        """,
        **charges.parameters,
    )
