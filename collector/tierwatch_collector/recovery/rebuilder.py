"""Derives calls and usage from all the spans again, and writes those that the store lacks.

For example, a disk fault breaks a part of `call_revisions` with 300 calls. A rebuild refills the
index tables, derives every trace again under the policy of its time, finds that 300 rows differ
from the stored ones, and writes only those. Then it drops the broken part.
"""

import logging
from dataclasses import dataclass, field
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.policy.model import Policy
from tierwatch.trail.format import POLICY_CHANGED
from tierwatch_collector.approvals.store import ApprovalStore
from tierwatch_collector.audit.ledger import Entry, Ledger
from tierwatch_collector.audit.writer import AuditLogWriter
from tierwatch_collector.calls.derive import Derived, derive
from tierwatch_collector.common.clock import EPOCH, now
from tierwatch_collector.common.columns import among
from tierwatch_collector.pipeline.call_builder import BATCHES_IN_A_STEP, CallBuilder
from tierwatch_collector.recovery import indexes
from tierwatch_collector.recovery.damage_watch import DamageWatch
from tierwatch_collector.recovery.stored_rows import StoredRows
from tierwatch_collector.store import changes, damage
from tierwatch_collector.store.cursors import Cursors
from tierwatch_collector.store.database import Database, StoreUnavailable
from tierwatch_collector.store.missing_batches import Batch
from tierwatch_collector.verdicts.revision import JUDGED, judge_in_context

log = logging.getLogger(__name__)

DATA_LOST = "data.lost"
# Calls are derived from these tables.
_SOURCES = {"spans", "ledger"}


@dataclass
class Rebuilt:
    calls: int = 0
    usage: int = 0
    # What is still wrong afterwards.
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Plan:
    # Each recorded policy by its version. The latest is also under "".
    policies: dict[str, Policy]
    # When spans or ledger entries were last lost.
    lost_at: datetime
    # The tables that have lost parts.
    damaged: set[str]


def detach_corrupt_parts(database: Database, *, accept_loss: bool) -> None:
    """Takes corrupt parts out of use, because every query that reads one of them fails."""
    parts = damage.corrupt_parts(database)
    if not accept_loss and (irreplaceable := [part for part in parts if not part.is_derived]):
        raise StoreUnavailable(" ".join(damage.describe(irreplaceable)))
    for part in parts:
        damage.detach(database, part)


@dataclass
class Rebuilder:
    database: Database
    ledger: Ledger
    approvals: ApprovalStore
    call_builder: CallBuilder
    audit_writer: AuditLogWriter
    watch: DamageWatch

    def __post_init__(self) -> None:
        self._cursors = Cursors(self.database, "rebuild")

    def resume(self) -> None:
        """Finishes a rebuild that was interrupted."""
        if self._cursors["begun"] > self._cursors["done"]:
            log.info("Finishing the rebuild that was interrupted")
            try:
                self.rebuild()
            except StoreUnavailable as error:
                log.error("The rebuild failed: %s", error)

    def detach_corrupt_parts(self, *, accept_loss: bool) -> None:
        with self.call_builder.paused():
            detach_corrupt_parts(self.database, accept_loss=accept_loss)

    def rebuild(self, *, accept_loss: bool = False) -> Rebuilt:
        """The call builder and the rules wait meanwhile: half a run can look like a violation."""
        self.watch.problems()
        with self.audit_writer.paused():
            parts = damage.detached_parts(self.database)
            self._cursors.advance({"begun": self._cursors["done"] + 1})
            rebuilt = self._restore_all(self._plan(parts))
            if accept_loss:
                self._accept_loss([part for part in parts if not part.is_derived])
            self._cursors.advance({"done": self._cursors["begun"]})
            # Drop the parts last, so that the damage is reported until it is repaired.
            for part in parts:
                if part.is_derived or accept_loss:
                    damage.drop(self.database, part)
        rebuilt.problems = self.watch.problems()
        log.info("The rebuild restored %d calls and %d model uses", rebuilt.calls, rebuilt.usage)
        return rebuilt

    def _plan(self, parts: list[damage.DetachedPart]) -> _Plan:
        damaged = {part.table for part in parts}
        losses = [e.time for e in self.ledger.entries(DATA_LOST) if _SOURCES & {*e.body["tables"]}]
        if damaged & _SOURCES or self.call_builder.missing.all():
            losses.append(now())
        entries = list(self.ledger.entries(POLICY_CHANGED))
        bodies = {entry.subject: entry.body for entry in entries} | {"": entries[-1].body}
        policies = {version: Policy.model_validate(body) for version, body in bodies.items()}
        return _Plan(policies, max(losses, default=EPOCH), damaged)

    def _restore_all(self, plan: _Plan) -> Rebuilt:
        positions, rebuilt = self.call_builder.positions, Rebuilt()
        rows = self.database.rows(
            "SELECT writer, batch FROM spans GROUP BY ALL ORDER BY min(received_at), batch"
        )
        batches = [
            (r["writer"], r["batch"]) for r in rows if r["batch"] <= positions.get(r["writer"], 0)
        ]
        steps = [
            batches[at : at + BATCHES_IN_A_STEP] for at in range(0, len(batches), BATCHES_IN_A_STEP)
        ]
        indexes.refill_from_tables(self.database)
        for step in steps:
            indexes.refill_trace_batches(self.database, step)
            changes.copy_run_events(self.database, step)
        for step in steps:
            self._restore(step, plan, rebuilt)
        return rebuilt

    def _restore(self, batches: list[Batch], plan: _Plan, rebuilt: Rebuilt) -> None:
        call_builder = self.call_builder
        traces = call_builder.traces.whole_traces(
            batches, call_builder.positions, call_builder.missing.add
        )
        if not (count := len(traces["is_new"])):
            return
        traces["is_new"] = pa.repeat(True, count)
        arrival = pc.max(traces["received_at"]).cast(pa.int64()).as_py()
        # Each call is judged by the policy under which it arrived.
        for version in traces["policy_version"].unique().to_pylist():
            policy = plan.policies.get(version, plan.policies[""])
            derived = derive(traces, policy, rewrite_all=True)
            runs = self._runs_with_history(derived, policy)
            calls = derived.calls.filter(among(derived.calls["policy_version"], [version]))
            calls = self._lacking_calls(calls, runs, policy, batches, plan)
            stored = StoredRows(
                self.database, "usage_revisions", batches, derived.usage, plan.lost_at
            )
            usage = stored.differing(stored.replaceable(derived.usage))
            if calls.num_rows or usage.num_rows or "changes" in plan.damaged:
                # The revision is the spans' time of arrival, so that no agent seems active now.
                changes.record(self.database, derived.touched, arrival, runs)
            if calls.num_rows or usage.num_rows:
                call_builder.restore(calls, usage)
                rebuilt.calls += calls.num_rows
                rebuilt.usage += usage.num_rows

    def _runs_with_history(self, derived: Derived, policy: Policy) -> set[str]:
        sql = """
            SELECT agent_run_id FROM runs WHERE has_history AND agent_run_id IN {runs:Array(String)}
        """
        rows = self.database.rows(sql, runs=derived.calls["agent_run_id"].unique().to_pylist())
        stored = {row["agent_run_id"] for row in rows}
        return stored | self.call_builder.runs_with_history(derived.calls, policy)

    def _lacking_calls(
        self, calls: pa.Table, runs: set[str], policy: Policy, batches: list[Batch], plan: _Plan
    ) -> pa.Table:
        """The calls that are missing or stored wrongly, and those whose verdicts they change."""
        stored = StoredRows(self.database, "call_revisions", batches, calls, plan.lost_at)
        calls = stored.replaceable(calls)
        # If calls were lost, a stored verdict may be out of date, so then verdicts count too.
        if "call_revisions" not in plan.damaged:
            calls = stored.differing(calls, ignored=JUDGED)
        if not (runs := runs.intersection(calls["agent_run_id"].to_pylist())):
            return stored.differing(calls)
        calls, rejudged = judge_in_context(calls, runs, self.database, policy, self.approvals)
        calls = stored.differing(calls)
        return pa.concat_tables([calls, rejudged]) if calls.num_rows else calls

    def _accept_loss(self, parts: list[damage.DetachedPart]) -> None:
        batches = self.call_builder.missing.all()
        if tables := {part.table for part in parts} | ({"spans"} if batches else set()):
            body = {"tables": sorted(tables), "parts": len(parts), "batches": len(batches)}
            self.ledger.append(Entry(DATA_LOST, "rebuild", "server", body))
            indexes.forget_lost_batches(self.database)
            self.call_builder.missing.remove(batches)
