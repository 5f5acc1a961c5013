"""How far each budget is used up, and how it got there."""

from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import Any

from fastapi import APIRouter

from tierwatch.api.budgets import Budgets, BudgetUse, Level, Spender
from tierwatch.durations import format_duration
from tierwatch.policy.model import Budget, Policy
from tierwatch_collector.api.callers import ScopedDatabase
from tierwatch_collector.budgets import spending
from tierwatch_collector.common.clock import END_OF_TIME, EPOCH, now
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.runs import in_runs

# What was spent in each step of time, by the end of the step.
Burn = list[tuple[datetime, float]]

_SPENDERS = 5
_POINTS = 60
_REASONS = 20
_RECENT = timedelta(days=1)
_RECENT_RUNS = "(SELECT agent_run_id FROM runs WHERE last_seen > {recently:DateTime64(6)})"


def budget_routes(policies: PolicySource) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Budgets"])

    @router.get("/budgets")
    def budgets(database: ScopedDatabase) -> Budgets:
        """Each budget of the policy, in its present window."""
        policy = policies.current.policy
        return Budgets(items=[_use(database, budget, policy) for budget in policy.budgets])

    return router


def _use(database: Database, budget: Budget, policy: Policy) -> BudgetUse:
    start, end = spending.window_around(budget, now(), policy.timezone)
    owners = _top_spenders(database, budget, policy, start, end)
    burns = _burns(database, budget, policy, owners) if owners else {}
    uncounted = owners[0]["sources"] if owners else []
    return BudgetUse(
        budget=budget,
        terms=_terms(budget),
        bound=spending.bound(budget),
        since=None if start == EPOCH else start.astimezone(UTC),
        resets_at=None if end == END_OF_TIME else end.astimezone(UTC),
        spenders=[_spender(budget, owner, burn) for owner, burn in burns.items() if burn],
        unpriced=budget.measure == "cost" and bool(uncounted),
        incomplete=[spending.describe_uncounted(budget, source) for source in uncounted],
    )


def _top_spenders(
    database: Database, budget: Budget, policy: Policy, start: datetime, end: datetime
) -> list[dict[str, Any]]:
    condition = spending.in_window(budget)
    if budget.per == "run" and start == EPOCH:
        condition += f" AND {in_runs(_RECENT_RUNS)}"
    charges = spending.charges(budget, policy, condition)
    return database.rows(
        f"""
        SELECT owner, sum(amount) AS used, min(at) AS first, max(at) AS last,
               min(time) AS since, max(time) AS until,
               arraySort(groupUniqArrayArray({_REASONS})(
                   groupUniqArrayIf({_REASONS})(source, uncounted)
               ) OVER ()) AS sources
        FROM {charges.sql} GROUP BY owner ORDER BY used DESC, owner LIMIT {_SPENDERS}
        """,
        **charges.parameters,
        start=start,
        end=end,
        recently=now() - _RECENT,
    )


def _burns(
    database: Database, budget: Budget, policy: Policy, owners: list[dict[str, Any]]
) -> dict[str, Burn]:
    """What each owner spent over time. This reads only the period of these owners' charges."""
    burns: dict[str, Burn] = {row["owner"]: [] for row in owners}
    charges = spending.charges(budget, policy, spending.in_window(budget))
    step = "{steps:Array(Int64)}[indexOf({owners:Array(String)}, owner)]"
    for row in database.rows(
        f"""
        SELECT owner, max(at) AS until, sum(amount) AS spent FROM {charges.sql}
        WHERE owner IN {{owners:Array(String)}}
        GROUP BY owner, intDiv(toUnixTimestamp64Micro(at), {step}) ORDER BY until
        """,
        **charges.parameters,
        start=min(row["since"] for row in owners),
        end=max(row["until"] for row in owners) + timedelta.resolution,
        owners=list(burns),
        steps=[
            (row["last"] - row["first"]) // timedelta.resolution // (_POINTS - 1) + 1
            for row in owners
        ],
    ):
        burns[row["owner"]].append((row["until"], row["spent"]))
    return burns


def _terms(budget: Budget) -> str:
    levels = (
        f"{name} {spending.describe_amount(budget, level)}"
        for name, level in (("warning at", budget.warn), ("limit", budget.limit))
        if level is not None
    )
    window = budget.window
    words = (
        f"For each {budget.per}",
        f"in any {format_duration(window)}"
        if isinstance(window, timedelta)
        else window and f"and {window}",
        budget.tool and f"calling {' or '.join(budget.tool)}",
        budget.min_tier and f"at {budget.min_tier} or above",
    )
    return f"{' '.join(word for word in words if word)}: {', '.join(levels)}"


def _spender(budget: Budget, owner: str, burn: Burn) -> Spender:
    times, amounts = zip(*burn, strict=True)
    totals = [round(total, spending.DECIMALS) for total in accumulate(amounts)]
    return Spender(
        owner=owner,
        used=totals[-1],
        description=spending.describe_amount(budget, totals[-1]),
        standing=spending.standing(budget, totals[-1]),
        burn=[Level(time=time, used=total) for time, total in zip(times, totals, strict=True)],
    )
