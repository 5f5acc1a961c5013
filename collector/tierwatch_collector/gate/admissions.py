"""The calls that the gate has allowed, and the approvals, budgets and request ids they use."""

import threading
from collections import OrderedDict
from dataclasses import dataclass, replace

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
from tierwatch_collector.gate.journal import PRIVATE, JournalEntry
from tierwatch_collector.store.database import Database

_ADMISSIONS_KEPT = 10_000
_RAN_LATELY = "FROM calls WHERE time > {since:DateTime64(6)} AND outcome != 'blocked'"


@dataclass
class Admission:
    context: GateContext
    approval: Judgement
    charged: list[BudgetCounter]

    @property
    def slots(self) -> list[BudgetCounter]:
        """The concurrency budgets in which the call holds a place until it ends."""
        return [counter for counter in self.charged if counter.budget.measure == "concurrent_calls"]

    @property
    def must_be_recorded(self) -> bool:
        call = self.context.call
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
        approvals.listeners.append(self._on_approval_changed)
        self._request_ids = RequestIds()
        for row in database.rows(
            f"SELECT agent, request_id, time {_RAN_LATELY} AND request_id != '' ORDER BY time",
            since=now() - REQUEST_ID_LIFETIME,
        ):
            self._request_ids.record(**row)

    def admit(
        self, context: GateContext, steps: Steps | None, counters: list[BudgetCounter]
    ) -> Admission | Refusal | Judgement:
        """Allows the call and charges it, or says why not. A Judgement means it lacks approval.

        If a call with the same span ids was admitted before, this returns that admission.
        """
        call = context.call
        amounts = [
            (counter, amount_of(counter.budget, context.classified.amounts)) for counter in counters
        ]
        with self._lock:
            if earlier := self._recent.get(context.key):
                return earlier
            call.time = call.began_at = call.ended_at = now()
            refusals = [
                self._request_ids.refusal(call),
                steps.refusal(call) if steps else None,
                *(counter.refusal(amount, call.time) for counter, amount in amounts),
            ]
            if refusal := next(filter(None, refusals), None):
                return refusal
            # The user has not answered yet, so the call itself is not recorded as attested.
            judged = replace(call, attested=True) if context.request.can_ask_user else call
            approval = self._approvals.judge(judged, context.compiled.policy, self.used_approvals)
            if not approval.approved:
                return approval

            admission = self._recent[context.key] = Admission(context, approval, charged=[])
            self._request_ids.record(call.agent, call.request_id, call.time)
            if approval.verdict is Verdict.VERIFIED:
                self.used_approvals.add(approval.approval_id)
            for counter, amount in amounts:
                if amount:
                    counter.admitted.add(context.key, call.time, amount)
                    admission.charged.append(counter)
            if len(self._recent) > _ADMISSIONS_KEPT:
                self._recent.popitem(last=False)
            return admission

    def end(self, key: str) -> Admission | None:
        with self._lock:
            if admission := self._recent.pop(key, None):
                for counter in admission.slots:
                    counter.admitted.remove(key)
            return admission

    def is_claimed(self, entry: JournalEntry) -> bool:
        """Whether the withdrawn call ran anyway, or another used its approval or request id."""
        approval_id = entry[PRIVATE]["spent_approval"]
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
            agent=entry["agent"],
            approval_id=approval_id if single_use else "",
            request_id=entry["request_id"],
            trace=entry["trace_id"],
            span=entry["parent_span_id"],
        )
        return bool(rows)

    def give_back(self, key: str, agent: str, request_id: str, approval_id: str) -> None:
        """Returns what the call had used, because it will not run."""
        with self._lock:
            self._request_ids.give_back(agent, request_id)
            self.used_approvals.discard(approval_id)
            if admission := self._recent.pop(key, None):
                for counter in admission.charged:
                    counter.admitted.remove(key)

    def on_calls_built(self, calls: pa.Table) -> None:
        spent = filled(calls["request_id"]) & ~among(calls["outcome"], [Outcome.BLOCKED])
        rows = calls.select(["agent", "request_id", "time"]).filter(spent)
        for batch in rows.to_batches(max_chunksize=64):
            for row in batch.to_pylist():
                with self._lock:
                    self._request_ids.record(**row)

    def forget_old_request_ids(self) -> None:
        with self._lock:
            self._request_ids.forget_before(now() - REQUEST_ID_LIFETIME)

    def _on_approval_changed(self, approval: Approval) -> None:
        if approval.state == "used":
            self.used_approvals.add(approval.approval_id)
