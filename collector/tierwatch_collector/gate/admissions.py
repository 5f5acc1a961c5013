"""The calls that the gate has let through, and what each of them uses up."""

import threading
from collections import OrderedDict
from dataclasses import dataclass

import pyarrow as pa

from tierwatch.api.approvals import Approval
from tierwatch.decision.checks.approvals import Judgement
from tierwatch.decision.checks.history import REQUEST_ID_LIFETIME, RequestIds, Steps
from tierwatch.decision.checks.refusal import Refusal
from tierwatch.vocabulary import ApprovalMode, Outcome, Verdict
from tierwatch_collector.approvals.store import ApprovalStore
from tierwatch_collector.budgets.counter import BudgetCounter
from tierwatch_collector.budgets.spending import amount_of
from tierwatch_collector.common.clock import now
from tierwatch_collector.common.columns import among, filled
from tierwatch_collector.gate.context import GateContext
from tierwatch_collector.gate.journal import PRIVATE, Note
from tierwatch_collector.store.database import Database

_KEPT = 10_000
_RAN_LATELY = "FROM calls WHERE time > {since:DateTime64(6)} AND outcome != 'blocked'"


@dataclass
class Admission:
    case: GateContext
    approval: Judgement
    charged: list[BudgetCounter]

    @property
    def slots(self) -> list[BudgetCounter]:
        return [meter for meter in self.charged if meter.budget.measure == "concurrent_calls"]

    @property
    def must_be_noted(self) -> bool:
        call = self.case.call
        return bool(self.charged or call.request_id or call.approval_mode is not ApprovalMode.AUTO)

    @property
    def spent_approval(self) -> str:
        return self.approval.approval_id if self.approval.verdict is Verdict.VERIFIED else ""


class Admissions:
    """Decides from memory, under the gate's `lock`, so that racing calls see each other."""

    def __init__(self, database: Database, approvals: ApprovalStore, lock: threading.Lock) -> None:
        self._database = database
        self._approvals = approvals
        self._lock = lock
        self._recent: OrderedDict[str, Admission] = OrderedDict()
        self.used_approvals = {a.approval_id for a in approvals.newest_first() if a.state == "used"}
        approvals.listeners.append(self._note_approval)
        self._request_ids = RequestIds()
        for row in database.rows(
            f"SELECT agent, request_id, time {_RAN_LATELY} AND request_id != '' ORDER BY time",
            since=now() - REQUEST_ID_LIFETIME,
        ):
            self._request_ids.record(**row)

    def admit(
        self, case: GateContext, steps: Steps | None, meters: list[BudgetCounter]
    ) -> Admission | Refusal | Judgement:
        """If a call with these span ids was admitted before, the result is that admission."""
        call = case.call
        amounts = [(meter, amount_of(meter.budget, case.reading.amounts)) for meter in meters]
        with self._lock:
            if earlier := self._recent.get(case.key):
                return earlier
            call.time = call.began_at = call.ended_at = now()
            refusals = [
                self._request_ids.refusal(call),
                steps.refusal(call) if steps else None,
                *(meter.refusal(amount, call.time) for meter, amount in amounts),
            ]
            if refusal := next(filter(None, refusals), None):
                return refusal
            approval = self._approvals.judge(call, case.compiled.policy, self.used_approvals)
            if not approval.approved:
                return approval

            admission = self._recent[case.key] = Admission(case, approval, charged=[])
            self._request_ids.record(call.agent, call.request_id, call.time)
            if approval.verdict is Verdict.VERIFIED:
                self.used_approvals.add(approval.approval_id)
            for meter, amount in amounts:
                if amount:
                    meter.admitted.add(case.key, call.time, amount)
                    admission.charged.append(meter)
            if len(self._recent) > _KEPT:
                self._recent.popitem(last=False)
            return admission

    def end(self, key: str) -> Admission | None:
        with self._lock:
            if admission := self._recent.pop(key, None):
                for meter in admission.slots:
                    meter.admitted.remove(key)
            return admission

    def is_claimed(self, note: Note) -> bool:
        """Whether the noted call ran after all, or another has its approval or its request id."""
        approval_id = note[PRIVATE]["spent_approval"]
        single_use = approval_id and self._approvals.get(approval_id).single_use
        rows = self._database.rows(
            f"""
            SELECT 1 {_RAN_LATELY} AND agent = {{agent:String}} AND (
                (approval_verdict = 'verified' AND approval_id = {{approval_id:String}})
                OR (request_id != '' AND request_id = {{request_id:String}})
                OR (trace_id = unhex({{trace:String}}) AND span_id = unhex({{span:String}}))
            ) LIMIT 1
            """,
            since=now() - REQUEST_ID_LIFETIME,
            agent=note["agent"],
            approval_id=approval_id if single_use else "",
            request_id=note["request_id"],
            trace=note["trace_id"],
            span=note["parent_span_id"],
        )
        return bool(rows)

    def give_back(self, key: str, agent: str, request_id: str, approval_id: str) -> None:
        """The call does not run after all, so it uses up nothing."""
        with self._lock:
            self._request_ids.give_back(agent, request_id)
            self.used_approvals.discard(approval_id)
            if admission := self._recent.pop(key, None):
                for meter in admission.charged:
                    meter.admitted.remove(key)

    def note_settled(self, calls: pa.Table) -> None:
        spent = filled(calls["request_id"]) & ~among(calls["outcome"], [Outcome.BLOCKED])
        rows = calls.select(["agent", "request_id", "time"]).filter(spent)
        for batch in rows.to_batches(max_chunksize=64):
            for row in batch.to_pylist():
                with self._lock:
                    self._request_ids.record(**row)

    def tidy(self) -> None:
        with self._lock:
            self._request_ids.forget_before(now() - REQUEST_ID_LIFETIME)

    def _note_approval(self, approval: Approval) -> None:
        if approval.state == "used":
            self.used_approvals.add(approval.approval_id)
