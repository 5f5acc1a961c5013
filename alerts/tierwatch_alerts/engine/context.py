"""What the rules of one group can read during one evaluation.

Every write to `calls` has a revision, which is its time in microseconds. An evaluation covers the
revisions `after` the group's cursor and `upto` the latest. For example, those revisions add `ls` to
run A and an unapproved `npm publish` to run B. Only run B passes a rule's prefilter, so only run B
is a candidate. The rules then get all of run B's matching calls, including the old ones.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from tierwatch.conventions.answers import VERCEL_SCOPES
from tierwatch.policy.model import Policy
from tierwatch_alerts.engine import call_groups
from tierwatch_alerts.engine.call_groups import CallGroup
from tierwatch_collector.common.clock import microseconds
from tierwatch_collector.interface import Database, run_domains

# This covers a model's response too.
ANSWER_DELAY = timedelta(seconds=30)
# SQL for use with `EvalContext.parameters`. Rules follow calls by arrival, not by their own time.
IS_NEW = "revision > {after:Int64} AND revision <= {upto:Int64}"
CHANGED_RUNS = f"(SELECT agent_run_id FROM changes WHERE {IS_NEW})"
GRACE_START = "fromUnixTimestamp64Micro({grace_start:Int64})"
# `received_at` may come from another machine's clock, so the revision must be recent as well.
IN_GRACE = "revision > {grace_start:Int64}"
# SQL for use with `EvalContext.candidates`.
IN_CANDIDATES = """
    agent_run_id IN {runs:Array(String)}
    AND time BETWEEN {began:DateTime64(6)} AND {ended:DateTime64(6)}
"""
_IN_TRACES = "trace_id IN (SELECT toFixedString(unhex(arrayJoin({traces:Array(String)})), 16))"


class CallSelector(NamedTuple):
    """The SQL conditions of a rule that `call_rule` made, which explains them."""

    rule_id: str
    where: str
    prefilter: str


@dataclass
class EvalContext:
    database: Database
    policy: Policy
    now: datetime
    grace: timedelta
    selectors: Sequence[CallSelector]
    after: int
    upto: int
    # What rules keep between evaluations, by rule id. It is lost on a restart.
    state: dict[str, Any] = field(default_factory=dict)
    # Whether this is the group's first evaluation under this policy.
    policy_is_new: bool = False
    # A rule sets this when it skips data that is in its grace period, so that the group returns.
    has_deferred: bool = False

    @property
    def grace_start(self) -> int:
        """Revisions after this one are still in their grace period."""
        return microseconds(self.now - self.grace)

    @property
    def parameters(self) -> dict[str, Any]:
        return {"after": self.after, "upto": self.upto, "grace_start": self.grace_start}

    def rows(self, sql: str, **parameters: Any) -> list[dict[str, Any]]:
        return self.database.rows(sql, **self.parameters | parameters)

    @cached_property
    def changed_times(self) -> tuple[datetime, datetime] | None:
        """The earliest and the latest start time among the calls and usage that changed."""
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
    def candidates(self) -> dict[str, Any]:
        """The changed `runs` that can gain or lose an alert, and when they `began` and `ended`.

        `alerted` lists those of them that have had an alert.
        """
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
                WHERE {IS_NEW} AND ({" OR ".join(f"({s.prefilter})" for s in self.selectors)})
                UNION ALL SELECT arrayJoin(alerted)
            )
            """,
            families=[selector.rule_id for selector in self.selectors],
        )
        return row

    @cached_property
    def disputed_traces(self) -> set[str]:
        """Traces where two sources seem to report one call, and one says blocked or approved.

        For example, the proxy blocks a call, and the framework's span for it looks like a success.
        """
        rows = self.rows(
            f"""
            SELECT lower(hex(trace_id)) AS trace FROM calls
            WHERE {IN_CANDIDATES} AND layer != '' AND arguments_digest != ''
            GROUP BY trace_id, arguments_digest
            HAVING (uniqExact(layer) > 1 OR countIf(layer = 'intent') > 1)
               AND max(approved OR attested OR outcome = 'blocked')
            """,
            **self.candidates,
        )
        return {row["trace"] for row in rows}

    @cached_property
    def traces_awaiting_answer(self) -> set[str]:
        """The recent traces with a Vercel AI call that may follow a yes to `needsApproval`.

        Such a call runs before its trace's first model call, and only a later span has the answer.
        Any other call arrives with its parent, or after the model's span that asked for it.
        """
        runs = (run for by_run in self._matches.values() for run in by_run.values())
        trace_ids = {
            trace_id
            for calls in chain.from_iterable(runs)
            if calls.may_be_attested_later and calls.first_received >= self.now - ANSWER_DELAY
            for trace_id in calls.trace_ids
        }
        rows = self.rows(
            f"""
            SELECT lower(hex(trace_id)) AS trace, kind,
                   hex(span_id) AS id, hex(parent_span_id) AS parent
            FROM spans
            WHERE (writer, batch) IN (SELECT writer, batch FROM trace_batches WHERE {_IN_TRACES})
              AND {_IN_TRACES} AND scope IN {{scopes:Array(String)}}
            ORDER BY received_at, kind = 'tool'
            """,
            traces=list(trace_ids),
            scopes=list(VERCEL_SCOPES),
        )
        known, awaiting = set(), set()
        for row in rows:
            if row["kind"] != "tool":
                known |= {row["id"], row["parent"]} if row["kind"] == "model" else {row["id"]}
            elif row["parent"] not in known:
                awaiting.add(row["trace"])
        return awaiting

    def runs_matching(self, where: str) -> list[list[CallGroup]]:
        """The calls that meet `where`, in one list for each candidate run and trust domain."""
        runs = self._matches[where].values()
        return [[run[at] for at in domain] for run in runs for domain in run_domains(run)]

    @cached_property
    def _matches(self) -> dict[str, dict[str, list[CallGroup]]]:
        """The calls by `where` condition and by run. One query serves all the group's rules."""
        conditions = [selector.where for selector in self.selectors]
        in_grace = f"received_at > {GRACE_START} AND {IN_GRACE}" if self.grace else "false"
        rows = self.rows(
            f"""
            SELECT [{", ".join(f"({where})" for where in conditions)}] AS met,
                   {in_grace} AS in_grace, {call_groups.COLUMNS}
            FROM calls WHERE {IN_CANDIDATES} AND arrayMax(met)
            GROUP BY ALL ORDER BY first_seen
            """,
            **self.candidates,
        )
        matches: dict[str, dict[str, list[CallGroup]]] = {w: defaultdict(list) for w in conditions}
        for row in rows:
            if row.pop("in_grace"):
                self.has_deferred = True
                continue
            met, calls = row.pop("met"), CallGroup(**row)
            for where, is_met in zip(conditions, met, strict=True):
                if is_met:
                    matches[where][calls.agent_run_id].append(calls)
        return matches
