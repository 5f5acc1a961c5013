"""Replays the checks that depend on earlier calls: sequences and budgets."""

from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any, TypeVar

from tierwatch.api.backtest import HistoryCheck
from tierwatch.conventions.arguments import parse_json
from tierwatch.decision.checks.carried import carried_values
from tierwatch.decision.checks.history import Steps
from tierwatch.policy.model import Budget, Policy, Sequence
from tierwatch.redaction import was_altered
from tierwatch.vocabulary import Outcome
from tierwatch_collector.budgets import spending
from tierwatch_collector.calls.stored_calls import stored_calls
from tierwatch_collector.store.database import Database

MOST_STEPS = 100_000
Check = TypeVar("Check", Sequence, Budget)
# How many breaches there were, and how many calls could not be judged.
Count = tuple[int, int]


def compare(
    old: tuple[Check, ...], new: tuple[Check, ...], count: Callable[[Check], Count]
) -> list[HistoryCheck]:
    before, after = ({check.name: check for check in checks} for checks in (old, new))
    results = []
    for name in after | before:
        if before.get(name) != after.get(name):
            was = count(before[name])[0] if name in before else None
            now, not_judged = count(after[name]) if name in after else (None, 0)
            results.append(HistoryCheck(name=name, before=was, after=now, not_judged=not_judged))
    return results


class History:
    def __init__(self, database: Database, condition: str, parameters: Mapping[str, Any]) -> None:
        self._database, self._condition, self._parameters = database, condition, parameters

    def out_of_sequence(self, sequence: Sequence) -> Count:
        counts = self._database.rows(
            f"""
            SELECT tool_name, count() AS n FROM calls
            WHERE {self._condition} AND outcome != 'blocked' GROUP BY tool_name
            """,
            **self._parameters,
        )
        guarded = {r["tool_name"]: r["n"] for r in counts if sequence.tool.match(r["tool_name"])}
        earlier = [r["tool_name"] for r in counts if sequence.after.match(r["tool_name"])]
        # A run's earlier step may lie before the period, so the period only chooses the runs.
        rows = self._database.table(
            f"""
            SELECT *, {self._condition} AS in_period FROM calls
            WHERE tool_name IN {{tools:Array(String)}} AND agent_run_id IN (
                SELECT agent_run_id FROM calls
                WHERE {self._condition} AND tool_name IN {{guarded:Array(String)}}
            )
            ORDER BY agent_run_id, time LIMIT {MOST_STEPS}
            """,
            **self._parameters,
            tools=[*guarded, *earlier],
            guarded=list(guarded),
        )
        own = [f"arguments.{name}" for name in sequence.carry]
        theirs = list(sequence.carry.values())
        from_arguments = own + [path for path in theirs if path.startswith("arguments.")]
        calls = stored_calls(rows)
        for call, text in zip(calls, rows["arguments"].to_pylist(), strict=True):
            if text and not was_altered(text):
                call.carried = {
                    **carried_values(from_arguments, parse_json(text), None),
                    **call.carried,
                }

        breaches = judged = 0
        policy = Policy(sequences=(sequence,))
        pairs = zip(calls, rows["in_period"].to_pylist(), strict=True)
        for _, members in groupby(pairs, lambda pair: pair[0].agent_run_id):
            run, steps, complete = list(members), Steps(policy), True
            for call, _ in run:
                steps.record(call)
                if call.tool_name in earlier and call.outcome == Outcome.OK:
                    complete &= all(path in call.carried for path in theirs)
            for call, in_period in run:
                if in_period and call.tool_name in guarded and call.outcome != Outcome.BLOCKED:
                    breached = steps.refusal(call) is not None
                    breaches += breached
                    judged += breached or (complete and all(path in call.carried for path in own))
        return breaches, sum(guarded.values()) - judged

    def over_budget(self, budget: Budget, policy: Policy) -> Count:
        levels = spending.levels(budget, policy, self._condition)
        row = self._database.row(
            f"""
            SELECT countIf(amount > 0 AND level > {{bound:Float64}}) AS above,
                   countIf(uncounted) AS not_judged
            FROM {levels.sql}
            """,
            **{**self._parameters, **levels.parameters},
            bound=spending.bound(budget),
        )
        return row["above"], row["not_judged"]
