"""What counts against a budget, for whom, in which window, and when it is too much.

For example, take a budget of 100 in the argument `amount`, per user and day. Ann's calls
`refund(amount=60)` and `refund(amount=50)` are two *charges*, whose *owner* is Ann. They take her
total to the *levels* 60 and 110, so the second passes the limit.

The gate, the alert rule, the API, the backtest and the suggestions all use this module.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from tierwatch.decision.checks.amounts import amount_at
from tierwatch.policy.model import Budget, Policy, Price
from tierwatch.vocabulary import Tier
from tierwatch_collector.common.clock import END_OF_TIME, EPOCH, day_of
from tierwatch_collector.store.patterns import as_re2

DEFAULT_LEASE = timedelta(minutes=5)
# Sums of money are compared at this many decimals, so that 0.1 + 0.2 is not over 0.3.
DECIMALS = 9

# Calls that name no user are counted by agent, so that strangers do not share a budget.
_OWNERS = {
    "run": "agent_run_id",
    "agent": "CAST(agent, 'String')",
    "user": "if(user = '', concat('agent:', agent), user)",
}
# `input_tokens` includes cached tokens, except in rows from earlier releases where it is too small.
_CACHED = "(cache_read_tokens + cache_write_tokens)"
_FRESH = f"if({_CACHED} > input_tokens, input_tokens, input_tokens - {_CACHED})"
INPUT_TOKENS = f"({_FRESH} + {_CACHED})"
TOKENS = f"({INPUT_TOKENS} + output_tokens)"
# This SQL follows one step of a path, as `amount_at` does: into JSON text, a list or an object.
# ClickHouse counts list items from 1.
_PARSED = """if(startsWith(json, '"'), trimLeft(JSONExtractString(json)), json)"""
_JSON_STEP = f"""if(
    startsWith({_PARSED}, '['),
    JSONExtractRaw({_PARSED}, ifNull(toUInt32OrNull(step) + 1, 0)),
    JSONExtractRaw({_PARSED}, step)
)"""
_PERIOD_FORMATS = {"day": "%Y-%m-%d", "month": "%Y-%m"}


def owner_of(budget: Budget, agent: str, agent_run_id: str, user: str) -> str:
    return {"run": agent_run_id, "agent": agent, "user": user or f"agent:{agent}"}[budget.per]


def owner_sql(budget: Budget) -> str:
    """The same as `owner_of`, in SQL, for a table with `agent`, `agent_run_id` and `user`."""
    return _OWNERS[budget.per]


def counts_usage(budget: Budget) -> bool:
    return budget.measure in ("tokens", "cost")


def sliding_window(budget: Budget) -> timedelta | None:
    if budget.measure == "concurrent_calls":
        return budget.lease or DEFAULT_LEASE
    return budget.window if isinstance(budget.window, timedelta) else None


def window_around(budget: Budget, time: datetime, timezone: str) -> tuple[datetime, datetime]:
    """The half-open stretch of time whose charges count together with one at `time`."""
    if length := sliding_window(budget):
        return time - length + timedelta.resolution, END_OF_TIME
    if budget.window is None:
        return EPOCH, END_OF_TIME
    start, end = day_of(time, timezone)
    if budget.window == "day":
        return start, end
    return start.replace(day=1), (start.replace(day=1) + timedelta(days=32)).replace(day=1)


def in_window(budget: Budget) -> str:
    """SQL for the charges that count now, given `window_around` as `start` and `end`."""
    running = " AND outcome = 'unknown'" if budget.measure == "concurrent_calls" else ""
    return "time >= {start:DateTime64(6)} AND time < {end:DateTime64(6)}" + running


def bound(budget: Budget) -> float:
    """The highest level that the budget states."""
    return (budget.warn or 0) if budget.limit is None else budget.limit


def passes(total: float, level: float | None) -> bool:
    return level is not None and round(total, DECIMALS) > level


def standing(budget: Budget, total: float) -> Literal["within", "warn", "over"]:
    if passes(total, budget.limit):
        return "over"
    return "warn" if passes(total, budget.warn) else "within"


def amount_of(budget: Budget, amounts: str) -> float | None:
    """What a call adds to the budget, as in `charges`. None if the amount cannot be read."""
    if budget.argument is None:
        return 0 if counts_usage(budget) else 1
    amount = amount_at(amounts, budget.argument)
    return None if amount is None else abs(amount)


@dataclass(frozen=True)
class Query:
    sql: str
    parameters: dict[str, Any]


def charges(budget: Budget, policy: Policy, condition: str) -> Query:
    """A subquery with the columns of `calls` or `usage`, and these.

    `owner`, `at` and `amount` say whose the charge is, when it began and how much it is. Where the
    amount is not known it is 0, `uncounted` is true, and `source` names the model or the tool.
    """
    amount = _amount(budget, policy)
    columns = f"""
        *, {owner_sql(budget)} AS owner, toFloat64(ifNull({amount.sql}, 0)) AS amount,
        isNull({amount.sql}) AS uncounted
    """
    if counts_usage(budget):
        sql = f"(SELECT {columns}, time AS at, model AS source FROM usage WHERE {condition})"
        return Query(sql, amount.parameters)
    covered = {
        "min_tier": (budget.min_tier or Tier.T0).value,
        "tools": as_re2(budget.tool.spellings if budget.tool else ("*",)),
    }
    return Query(
        f"""(
            SELECT {columns}, began_at AS at, tool_name AS source FROM calls
            WHERE outcome != 'blocked' AND risk_tier >= {{min_tier:String}}
              AND match(tool_name, {{tools:String}}) AND {condition}
        )""",
        amount.parameters | covered,
    )


def levels(budget: Budget, policy: Policy, condition: str) -> Query:
    """A subquery of `charges`, each with the `level` to which it took its owner's total."""
    charged = charges(budget, policy, condition)
    steps, period, known, level = "[(at, amount)]", "''", "true", "running"
    if budget.measure == "concurrent_calls":
        steps = "[(at, amount), (greatest(ended_at, addMicroseconds(at, 1)), -amount)]"
        known = "outcome != 'unknown'"
        if budget.limit is not None:
            # The gate saw a slot come free, whatever the agent's clock says of when its call ended.
            level = f"if(admitted, least(running, {budget.limit}), running)"
    elif length := sliding_window(budget):
        steps = f"[(at, amount), (addMicroseconds(at, {length // timedelta.resolution}), -amount)]"
    else:
        period = period_sql(budget.window)
    return Query(
        f"""(
            SELECT *, round({level}, {DECIMALS}) AS level FROM (
                SELECT time, at, trace_id, imported, agent, agent_run_id, user, environment, owner,
                       {"" if counts_usage(budget) else "admitted,"} amount, uncounted,
                       step.1 = at AS enters, sum(step.2) OVER (
                           PARTITION BY owner, {period} ORDER BY step ROWS UNBOUNDED PRECEDING
                       ) AS running
                FROM {charged.sql} ARRAY JOIN {steps} AS step WHERE {known}
            )
            WHERE enters
        )""",
        charged.parameters | {"zone": policy.timezone},
    )


def period_sql(window: str | timedelta | None) -> str:
    """SQL for the name of a charge's calendar period, given `zone`. Empty if all time counts."""
    if isinstance(window, timedelta):
        raise ValueError("a sliding window has no periods")
    return f"formatDateTime(time, '{_PERIOD_FORMATS[window]}', {{zone:String}})" if window else "''"


def cost(prices: Mapping[str, Price]) -> Query:
    """SQL for the cost of a row of `usage`. A row stored with no cost uses today's price."""
    counts = _FRESH, "output_tokens", "cache_read_tokens", "cache_write_tokens"
    by_name, by_pattern, parameters = [], [], dict[str, str]()
    for n, (name, price) in enumerate(prices.items()):
        cached = (price.cache_read, price.cache_write)
        rates = price.input, price.output, *(price.input if r is None else r for r in cached)
        dollars = " + ".join(f"{count} * {rate}" for count, rate in zip(counts, rates, strict=True))
        by_name.append(f"model = {{model{n}:String}}, ({dollars}) / 1e6")
        by_pattern.append(f"match(model, {{models{n}:String}}), ({dollars}) / 1e6")
        parameters |= {f"model{n}": name, f"models{n}": as_re2((name,), any_case=False)}
    todays = f"multiIf({', '.join(by_name + by_pattern)}, NULL)"
    return Query(f"coalesce(cost, {todays})" if prices else "cost", parameters)


def _amount(budget: Budget, policy: Policy) -> Query:
    if budget.measure == "cost":
        return cost(policy.prices)
    if budget.argument is None:
        return Query(TOKENS if counts_usage(budget) else "1", {})
    raw = f"arrayFold((json, step) -> {_JSON_STEP}, {{path:Array(String)}}, amounts)"
    number = f"""toFloat64OrNull(trim(BOTH '" ' FROM {raw}))"""
    return Query(f"abs(ifNotFinite({number}, NULL))", {"path": budget.argument.split(".")})


def describe_uncounted(budget: Budget, source: str) -> str:
    """Says why some charges of a model or a tool could not be counted, and how to fix that."""
    if budget.measure != "cost":
        return (
            f"Calls of {source} did not show {budget.argument} as a number. Check the budget's "
            "`tool` and `argument`, and that the agent's spans capture arguments."
        )
    entry = f"{json.dumps(source, ensure_ascii=False)}: {{input: N, output: N}}"
    return (
        f"{f'Model {source}' if source else 'A model with no name'} has no price. Add `{entry}` "
        "under `prices` in the policy, in dollars for a million tokens (0 for a local model)."
    )


def describe_amount(budget: Budget, amount: float) -> str:
    if budget.measure == "cost":
        return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.2g}"
    units = {"calls": "calls", "concurrent_calls": "calls at once", "tokens": "tokens"}
    return f"{amount:,.10g} {units.get(budget.measure) or f'in {budget.argument}'}"
