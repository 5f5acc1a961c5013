"""Decides whether a call may run.

The checks run in this order: input, target, caller, environment, history, budget and approval.
For example, an agent asks to run `refund(amount=25)`, a T4 call with a daily budget:

1. `GateContext.of` classifies and redacts the call, in the same way as ingest does with a span.
2. `limit_refusals` applies the checks that need no history.
3. `Admissions.admit` checks the request id, the sequence, the budget and the approval. It holds one
   lock and reads only memory, so two racing calls cannot both take the last $25 of the budget.
4. There is no approval yet, so `ApprovalRequester` files a request, and the answer says to wait.
5. Before the gate answers, it writes a decision span to the journal.

Decision spans become calls like any other span. They are the gate's only durable state: after a
restart or a change of policy, it waits on the watermark and reads its totals from `calls`.
"""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import pyarrow as pa

from tierwatch.api.gate import GateAnswer, GateOutcome, GateRequest
from tierwatch.decision.checks.approvals import Judgement
from tierwatch.decision.checks.history import Steps
from tierwatch.decision.checks.limits import limit_refusals
from tierwatch.decision.checks.refusal import Code, Refusal
from tierwatch.decision.checks.routing import in_sequence, is_step
from tierwatch.vocabulary import Decision, Outcome, Verdict
from tierwatch_collector.approvals.store import ApprovalStore
from tierwatch_collector.approvals.tool_definitions import DefinitionStore
from tierwatch_collector.budgets.counters import BudgetCounters
from tierwatch_collector.common.clock import monotonic
from tierwatch_collector.common.columns import among, filled
from tierwatch_collector.common.errors import Conflict
from tierwatch_collector.gate.admissions import Admission, Admissions
from tierwatch_collector.gate.approval_requester import ApprovalRequester
from tierwatch_collector.gate.context import GateContext, span_key
from tierwatch_collector.gate.journal import PRIVATE, Journal
from tierwatch_collector.gate.locks import KeyedLocks, SharedLock
from tierwatch_collector.gate.receipts import Receipts
from tierwatch_collector.gate.run_steps import RunSteps
from tierwatch_collector.ingest.compiled_policy import CompiledPolicy
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.store.call_feed import BuiltCalls, CallFeed
from tierwatch_collector.store.database import Database

_WITHDRAWN = Refusal(
    Code.GATE_UNREACHABLE, "The caller gave up on this request before it was decided.", True
)


class _InForce(NamedTuple):
    """A policy, with the totals and steps that depend on it."""

    compiled: CompiledPolicy
    counters: BudgetCounters
    steps: RunSteps


class Gate:
    def __init__(
        self,
        database: Database,
        policies: PolicySource,
        approvals: ApprovalStore,
        definitions: DefinitionStore,
        journal: Journal,
        feed: CallFeed,
    ) -> None:
        self._database = database
        self._policies = policies
        self._approvals = approvals
        self._feed = feed
        self._journal = journal
        self._lock = threading.Lock()
        self._policy_lock = SharedLock()
        # A request, its retries and its withdrawal may arrive together. They must take turns.
        self._call_locks = KeyedLocks()
        self._receipts = Receipts(self._journal)
        self._stock_span_stored_at = 0.0

        self._in_force = self._adopt(policies.current)
        self._admissions = Admissions(database, approvals, self._lock)
        self._requester = ApprovalRequester(approvals, definitions, self._admissions.used_approvals)

    def check(self, request: GateRequest, agent: str = "") -> GateAnswer:
        """`agent` is the name of an agent's token, which outranks what the request says."""
        key = span_key(request.trace_id, request.span_id, agent)
        with self._current() as in_force, self._call_locks[key]:
            context = GateContext.of(request, in_force.compiled, agent)
            if self._receipts.is_withdrawn(key, request.receipt):
                # Nothing is recorded, because a retry with the same span ids may have been allowed.
                return context.refusal(_WITHDRAWN)
            match self._decide(context, in_force):
                case Admission() as admission if admission.context is context:
                    return self._allow(admission)
                case Admission() as earlier:
                    return self._allow_again(earlier, context)
                case Judgement() as judgement:
                    answer = self._requester.answer(context, judgement)
                case Refusal() as refusal:
                    answer = context.refusal(refusal)
            self._journal.write(context.decision_span(answer, context.call.time))
            return answer

    def finish(self, report: GateOutcome, agent: str = "") -> None:
        """A call from before a restart is unknown here. Its own span reports the outcome."""
        key = span_key(report.trace_id, report.span_id, agent)
        with self._current() as in_force, self._call_locks[key]:
            if report.outcome is Outcome.BLOCKED and report.receipt:
                self._withdraw(key, report.receipt, in_force)
            elif admission := self._admissions.end(key):
                self._end(admission, report, in_force)

    def on_spans_stored(self, spans: pa.Table) -> None:
        self._in_force.counters.on_spans_stored(spans)
        # This uses the newest policy, which may have read its steps but not be in force yet.
        if self._policies.current.policy.sequences and "outcome" in spans.column_names:
            from_instrumenters = among(spans["outcome"], [Outcome.OK]) & ~filled(spans["layer"])
            if from_instrumenters.any():
                self._stock_span_stored_at = monotonic()

    def on_calls_built(self, step: BuiltCalls) -> None:
        self._in_force.steps.on_calls_built(step.calls)
        self._in_force.counters.mark_stale(step.touched)
        self._admissions.on_calls_built(step.calls)

    def refresh(self) -> None:
        with self._current() as in_force:
            in_force.counters.refresh()
        self._admissions.forget_old_request_ids()

    def _decide(self, context: GateContext, in_force: _InForce) -> Admission | Refusal | Judgement:
        call, request, policy = context.call, context.request, context.policy
        if refusals := limit_refusals(
            context.classification,
            policy,
            agent=call.agent,
            environment=request.environment,
            workspace=request.workspace,
        ):
            return refusals[0]
        # Read from the store now, so that no query runs under the gate's lock.
        steps = None
        if in_sequence(call.tool_name, policy):
            steps = in_force.steps.ready(call.agent_run_id, context.token_agent)
            self._await_reported_steps(context, steps)
        return self._admissions.admit(context, steps, in_force.counters.ready_for(call))

    def _await_reported_steps(self, context: GateContext, steps: Steps) -> None:
        """The missing step may be in an instrumenter's span that has not become a call yet."""
        if self._stock_span_stored_at > self._feed.watermark:
            with self._lock:
                lacking = steps.refusal(context.call)
            if lacking:
                self._feed.wait()

    def _allow(self, admission: Admission) -> GateAnswer:
        context, answer = admission.context, _allowed(admission)
        # Thousands of admissions are kept, and arguments can be whole files.
        context.request = replace(context.request, arguments=None, annotations=None)
        if admission.must_be_recorded:
            answer.receipt, call = context.request.receipt or secrets.token_hex(16), context.call
            try:
                entry = context.decision_span(answer, call.time)
                self._receipts.issue(context.key, answer.receipt, entry, admission.spent_approval)
            except Exception:
                self._admissions.give_back(
                    context.key, call.agent, call.request_id, admission.spent_approval
                )
                raise
        return answer

    def _allow_again(self, earlier: Admission, context: GateContext) -> GateAnswer:
        if earlier.context.classified != context.classified:
            raise Conflict("these span ids belong to another call")
        answer = _allowed(earlier)
        if earlier.must_be_recorded:
            answer.receipt = context.request.receipt
            # A caller that sent no receipt gets one that nobody knows. Then nobody can withdraw the
            # call, which is right, because this caller may have run it.
            self._receipts.issue(context.key, answer.receipt or secrets.token_hex(16), entry={})
        return answer

    def _end(self, admission: Admission, report: GateOutcome, in_force: _InForce) -> None:
        context = admission.context
        context.end(report)
        # Without a receipt, the gate does not believe `blocked`. It only frees the call's slots.
        if report.outcome not in (Outcome.OK, Outcome.ERROR):
            return
        ok = report.outcome is Outcome.OK
        completes_step = ok and is_step(context.call.tool_name, context.compiled.policy)
        if completes_step or admission.slots:
            # After a restart or a change of policy, only the store can tell that the call ended.
            time = context.call.time + timedelta.resolution
            self._journal.write(context.decision_span(_allowed(admission), time))
        if completes_step:
            in_force.steps.record(context.call, authenticated=bool(context.token_agent))
        if admission.slots and context.compiled is not in_force.compiled:
            self._feed.wait()
            in_force.counters.refresh()

    def _withdraw(self, key: str, receipt: str, in_force: _InForce) -> None:
        if (entry := self._receipts.withdraw(key, receipt)) is None:
            return
        # Wait first. Otherwise the span that allowed the call could be processed afterwards,
        # and would use up the approval and the request id again.
        self._feed.wait()
        with self._feed.paused():
            if self._admissions.is_claimed(entry):
                self._admissions.end(key)
            else:
                if approval_id := entry[PRIVATE]["spent_approval"]:
                    self._approvals.mark_unused(approval_id)
                self._admissions.give_back(key, entry["agent"], entry["request_id"], approval_id)
        self._receipts.close(key, receipt)
        # A call from before a restart or a change of policy is counted from the store.
        in_force.counters.refresh()

    @contextmanager
    def _current(self) -> Iterator[_InForce]:
        """Yields the policy in force, which cannot change until the block ends.

        A new policy reads its totals from the store. It first waits until every decision under the
        old policy is in the journal, because the new totals would miss those calls.
        """
        if self._policies.current is not self._in_force.compiled:
            with self._policy_lock.exclusive():
                if (compiled := self._policies.current) is not self._in_force.compiled:
                    self._in_force = self._adopt(compiled)
        with self._policy_lock.shared():
            yield self._in_force

    def _adopt(self, compiled: CompiledPolicy) -> _InForce:
        self._feed.wait()
        return _InForce(
            compiled,
            BudgetCounters(compiled.policy, self._database, self._feed, self._lock),
            RunSteps(compiled.policy, self._database, self._lock),
        )


def _allowed(admission: Admission) -> GateAnswer:
    context = admission.context
    answer = context.answer(Decision.ALLOW, admission.approval.approval_id)
    if admission.approval.verdict is Verdict.ATTESTED and not context.call.attested:
        answer.ask_user = context.call.approval_mode
    is_sequence_step = is_step(context.call.tool_name, context.compiled.policy)
    answer.report_outcome = is_sequence_step or bool(admission.slots)
    return answer
