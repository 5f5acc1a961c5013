"""Suggests budgets that are high enough for all the recorded traffic."""

from decimal import ROUND_UP, Context
from math import ceil

from tierwatch.api.suggestions import BudgetSuggestion, Spread
from tierwatch.policy.model import Budget, Policy
from tierwatch_collector.budgets.spending import DECIMALS, charges, period_sql, sliding_window
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.filters import ActivityFilter

_WARN_OVER_P99 = 1.5
# Any sliding minute lies within two clock minutes, so it never holds over twice the busiest one.
_LIMIT_OVER_PEAK = 2

_CANDIDATES = [
    Budget.model_validate(budget | {"limit": 0})
    for budget in (
        {"name": "run-calls", "measure": "calls"},
        {"name": "risky-calls", "measure": "calls", "min_tier": "T4"},
        {"name": "burst", "measure": "calls", "per": "agent", "window": "1m"},
        {"name": "run-tokens", "measure": "tokens"},
        {"name": "daily-spend", "measure": "cost", "per": "agent", "window": "day"},
    )
]


def suggest_budgets(
    database: Database, scope: ActivityFilter, policy: Policy
) -> list[BudgetSuggestion]:
    condition, parameters = scope.sql()
    suggestions = []
    for budget in _CANDIDATES:
        if any(_overlap(budget, existing) for existing in policy.budgets):
            continue
        charged = charges(budget, policy, condition)
        period = "toStartOfMinute(at)" if sliding_window(budget) else period_sql(budget.window)
        row = database.row(
            f"""
            SELECT count() AS samples, quantileExact(0.5)(total) AS median,
                   quantileExact(0.99)(total) AS p99, max(total) AS peak,
                   max(incomplete) AS is_incomplete
            FROM (
                SELECT sum(amount) AS total, max(uncounted) AS incomplete FROM {charged.sql}
                GROUP BY cityHash64(owner), {period} HAVING total > 0 OR incomplete
            )
            """,
            **parameters | charged.parameters,
            zone=policy.timezone,
        )
        # A cost limit would refuse the calls of an agent that uses a model with no price.
        if not row.pop("is_incomplete") and row["samples"]:
            seen = Spread(**row)
            levels = {
                "warn": _rounded_up(seen.p99 * _WARN_OVER_P99, budget),
                "limit": _rounded_up(seen.peak * _LIMIT_OVER_PEAK, budget),
            }
            suggestions.append(BudgetSuggestion(budget=budget.model_copy(update=levels), seen=seen))
    return suggestions


def _overlap(one: Budget, other: Budget) -> bool:
    counted = ("measure", "per", "window", "tool", "min_tier")
    return one.name == other.name or all(getattr(one, k) == getattr(other, k) for k in counted)


def _rounded_up(amount: float, budget: Budget) -> float:
    """Rounds up to two significant figures, and to whole calls, tokens or cents."""
    rough = Context(prec=2, rounding=ROUND_UP).create_decimal(f"{amount:.{DECIMALS}f}")
    parts = 100 if budget.measure == "cost" else 1
    return ceil(rough * parts) / parts
