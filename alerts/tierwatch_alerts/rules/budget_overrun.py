"""A budget was exceeded, refused a call, or could not count some usage."""

import json
from collections.abc import Iterator
from typing import Any

from tierwatch.api.alerts import Severity
from tierwatch.durations import format_duration
from tierwatch.policy.model import Budget, Policy
from tierwatch.policy.teams import owners
from tierwatch_alerts.engine.context import EvalContext
from tierwatch_alerts.engine.rule import TOTALS, Finding, Rule, RuleResult
from tierwatch_alerts.rules.budget_totals import may_have_new_gaps, overruns, uncounted
from tierwatch_alerts.rules.call_rule import call_rule
from tierwatch_collector.interface import spending

ID = "budget_overrun"


def evaluate(context: EvalContext) -> Iterator[RuleResult]:
    for budget in context.policy.budgets:
        if found := overruns(budget, context):
            rows, examined, parameters = found
            findings = [_finding(budget, row, context.policy) for row in rows]
            yield RuleResult(f"{ID}.{budget.name}", findings, examined, parameters)
        if may_have_new_gaps(budget, context, family := f"{ID}:uncounted.{budget.name}"):
            yield RuleResult(family, [_gap(budget, row) for row in uncounted(budget, context)])


def _gap(budget: Budget, row: dict[str, Any]) -> Finding:
    agent, source = row["agent"], row.pop("source")
    what = f"model {source or '(unnamed)'}, which has no entry in `prices`"
    if budget.measure == "sum":
        what = f"{source} with no readable {budget.argument}"
    return Finding(
        **row,
        rule=ID,
        key=json.dumps([agent, source]),
        severity=Severity.WARNING,
        summary=f"{agent} used {what}, so budget {budget.name} is incomplete",
        reason=spending.describe_uncounted(budget, source),
        # The model or tool is the target, so that a silence for one does not cover another.
        targets=[source],
    )


def _finding(budget: Budget, row: dict[str, Any], policy: Policy) -> Finding:
    if len({tuple(owners(policy.teams, agent)) for agent in row.pop("agents")}) > 1:
        # No one team may see a total that includes another team's use, or close its alert.
        row["agent"] = ""
    over_limit = spending.standing(budget, row["total"]) == "over"
    level, bound = ("limit", budget.limit) if over_limit else ("warning level", budget.warn)
    reason = (
        f"the {level} of budget {budget.name} is {spending.describe_amount(budget, bound or 0)}"
    )
    who = (
        row["user"]
        if budget.per == "user" and row["user"]
        else row["agent"] or "several teams' agents"
    )
    used = spending.describe_amount(budget, row["total"])
    return Finding(
        **row,
        rule=ID,
        key=json.dumps([row["owner"], row["period"]]),
        severity=Severity.CRITICAL if over_limit else Severity.WARNING,
        summary=f"{who} used {used}{_during(budget, row)}; {reason}",
        reason=reason,
        # The total of a day or a run only grows, so further use is still the same overrun.
        recurs=spending.sliding_window(budget) is not None,
    )


def _during(budget: Budget, row: dict[str, Any]) -> str:
    match budget.window:
        case "day":
            return f" on {row['period']}"
        case "month":
            return f" in {row['period']}"
        case None:
            return f" in run {row['owner']}" if budget.per == "run" else ""
    return f" within {format_duration(budget.window)}"


RULE = Rule(ID, TOTALS, evaluate)
# A refused call is not added to any total, so an enforced limit needs a rule of its own.
REFUSALS = call_rule(
    id=ID,
    where="refusal_code = 'budget'",
    summary=lambda calls: f"{calls.description}, and was stopped by a budget",
    reason=lambda calls: calls.last_refusal,
)
