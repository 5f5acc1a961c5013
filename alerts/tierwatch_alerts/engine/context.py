"""What the rules of a lane look at in one round."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from tierwatch.policy.model import Policy
from tierwatch_alerts.engine import call_groups
from tierwatch_alerts.engine.call_groups import CallGroup
from tierwatch_alerts.engine.rule import Rule, RuleGroup
from tierwatch_collector.calls.trust_domains import run_domains
from tierwatch_collector.common.clock import microseconds
from tierwatch_collector.store.database import Database

# SQL for use with `EvalContext.parameters`. Rules advance by arrival, never by a call's own time.
IS_NEW = "revision > {after:Int64} AND revision <= {upto:Int64}"
CHANGED_RUNS = f"(SELECT agent_run_id FROM changes WHERE {IS_NEW})"
RIPE = "fromUnixTimestamp64Micro({ripe:Int64})"
# The lane comes back to these revisions only. `received_at` may be by another machine's clock.
IS_UNRIPE = "revision > {ripe:Int64}"
# SQL for use with `EvalContext.suspects`.
IN_SUSPECTS = """
    agent_run_id IN {runs:Array(String)}
    AND time BETWEEN {began:DateTime64(6)} AND {ended:DateTime64(6)}
"""


@dataclass
class EvalContext:
    database: Database
    policy: Policy
    now: datetime
    lane: RuleGroup
    rules: Sequence[Rule]
    # The revisions that are new to this lane.
    after: int
    upto: int
    # A rule left something out that is not yet `ripe`, so the lane must come back to it.
    has_unripe: bool = False
    # This is the lane's first round under this policy.
    policy_is_new: bool = False

    @property
    def ripe(self) -> int:
        """Revisions up to this one have had their grace."""
        return microseconds(self.now - self.lane.grace)

    @property
    def parameters(self) -> dict[str, Any]:
        return {"after": self.after, "upto": self.upto, "ripe": self.ripe}

    def rows(self, sql: str, **parameters: Any) -> list[dict[str, Any]]:
        return self.database.rows(sql, **self.parameters | parameters)

    @cached_property
    def changed_times(self) -> tuple[datetime, datetime] | None:
        """The earliest and latest own time of the calls and usage that changed."""
        if self.upto <= self.after:
            return None
        (row,) = self.rows(
            f"""
            SELECT minOrNull(first_seen) AS first, maxOrNull(last_seen) AS last
            FROM changes WHERE {IS_NEW}
            """
        )
        return (row["first"], row["last"]) if row["first"] else None

    @cached_property
    def suspects(self) -> dict[str, Any]:
        """The changed `runs` that can gain or lose an alert, and when they `began` and `ended`.

        No other run is read, however long it is. Those that have had an alert are `alerted` too.
        """
        rules = [rule for rule in self.rules if rule.where]
        (row,) = self.rows(
            f"""
            WITH (
                SELECT groupUniqArray(agent_run_id) FROM alert_revisions
                WHERE family IN {{families:Array(String)}} AND agent_run_id IN {CHANGED_RUNS}
            ) AS alerted
            SELECT groupUniqArray(agent_run_id) AS runs, alerted,
                   min(first_seen) AS began, max(last_seen) AS ended
            FROM runs WHERE agent_run_id IN (
                SELECT agent_run_id FROM call_revisions
                WHERE {IS_NEW} AND ({" OR ".join(f"({rule.cue})" for rule in rules)})
                UNION ALL SELECT arrayJoin(alerted)
            )
            """,
            families=[rule.id for rule in rules],
        )
        return row

    @cached_property
    def disputed_traces(self) -> set[str]:
        """Those with two records that seem to be one call, of which one is no fault."""
        rows = self.rows(
            f"""
            SELECT lower(hex(trace_id)) AS trace FROM calls
            WHERE {IN_SUSPECTS} AND layer != '' AND arguments_digest != ''
            GROUP BY trace_id, arguments_digest
            HAVING (uniqExact(layer) > 1 OR countIf(layer = 'intent') > 1)
               AND max(approved OR attested OR outcome = 'blocked')
            """,
            **self.suspects,
        )
        return {row["trace"] for row in rows}

    def runs_matching(self, where: str) -> list[list[CallGroup]]:
        """For each suspect run, all its calls that meet a rule's `where`, old ones too."""
        runs = self._matches[where].values()
        return [[run[at] for at in circle] for run in runs for circle in run_domains(run)]

    @cached_property
    def _matches(self) -> dict[str, dict[str, list[CallGroup]]]:
        """One query serves every rule of the lane."""
        conditions = [rule.where for rule in self.rules if rule.where]
        unripe = f"received_at > {RIPE} AND {IS_UNRIPE}" if self.lane.grace else "false"
        rows = self.rows(
            f"""
            SELECT [{", ".join(f"({where})" for where in conditions)}] AS met,
                   {unripe} AS unripe, {call_groups.COLUMNS}
            FROM calls WHERE {IN_SUSPECTS} AND arrayMax(met)
            GROUP BY ALL ORDER BY first_seen
            """,
            **self.suspects,
        )
        matches: dict[str, dict[str, list[CallGroup]]] = {w: defaultdict(list) for w in conditions}
        for row in rows:
            if row.pop("unripe"):
                self.has_unripe = True
                continue
            met, calls = row.pop("met"), CallGroup(**row)
            for where, is_met in zip(conditions, met, strict=True):
                if is_met:
                    matches[where][calls.agent_run_id].append(calls)
        return matches
