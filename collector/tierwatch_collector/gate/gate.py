"""The gate: input, target, caller, environment, history, budget and approval, in that order.

It decides from memory, under one lock. Its durable state is the notes that it leaves among the
spans, so after a restart it starts from the settled calls like any other reader.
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
from tierwatch.vocabulary import Decision, Outcome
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
    meters: BudgetCounters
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
        # A request, its repeats and its withdrawal may come at once, and are taken in turn.
        self._call_locks = KeyedLocks()
        self._receipts = Receipts(self._journal)
        self._others_reported_at = 0.0

        self._in_force = self._adopted(policies.current)
        self._admissions = Admissions(database, approvals, self._lock)
        self._holding = ApprovalRequester(approvals, definitions, self._admissions.used_approvals)

    def check(self, request: GateRequest, agent: str = "") -> GateAnswer:
        """`agent` is the name of an agent's token, which outranks what the request says."""
        key = span_key(request.trace_id, request.span_id, agent)
        with self._current() as in_force, self._call_locks[key]:
            case = GateContext.of(request, in_force.compiled, agent)
            if self._receipts.is_withdrawn(key, request.receipt):
                # No note: a retry with the same span ids may have been let through since.
                return case.refusal(_WITHDRAWN)
            match self._decide(case, in_force):
                case Admission() as admission if admission.case is case:
                    return self._let_through(admission)
                case Admission() as earlier:
                    return self._let_through_again(earlier, case)
                case Judgement() as judgement:
                    answer = self._holding.answer(case, judgement)
                case Refusal() as refusal:
                    answer = case.refusal(refusal)
            self._journal.write(case.note(answer, case.call.time))
            return answer

    def finish(self, report: GateOutcome, agent: str = "") -> None:
        """An unknown call is no error: after a restart its own span tells the same."""
        key = span_key(report.trace_id, report.span_id, agent)
        with self._current() as in_force, self._call_locks[key]:
            if report.outcome is Outcome.BLOCKED and report.receipt:
                self._withdraw(key, report.receipt, in_force)
            elif admission := self._admissions.end(key):
                self._end(admission, report, in_force)

    def on_spans_stored(self, spans: pa.Table) -> None:
        self._in_force.meters.note_arrivals(spans)
        # Not the policy in force: the one that is being adopted has already caught up.
        if self._policies.current.policy.sequences and "outcome" in spans.column_names:
            by_others = among(spans["outcome"], [Outcome.OK]) & ~filled(spans["layer"])
            if by_others.any():
                self._others_reported_at = monotonic()

    def on_calls_built(self, step: BuiltCalls) -> None:
        self._in_force.steps.note_settled(step.calls)
        self._in_force.meters.note_changes(step.touched)
        self._admissions.note_settled(step.calls)

    def tidy(self) -> None:
        with self._current() as in_force:
            in_force.meters.refresh()
        self._admissions.tidy()

    def _decide(self, case: GateContext, in_force: _InForce) -> Admission | Refusal | Judgement:
        call, request, policy = case.call, case.request, case.compiled.policy
        if refusals := limit_refusals(
            case.classification,
            policy,
            agent=call.agent,
            environment=request.environment,
            workspace=request.workspace,
        ):
            return refusals[0]
        # Whatever needs the store is fetched before the lock is taken.
        steps = None
        if in_sequence(call.tool_name, policy):
            steps = in_force.steps.ready(call.agent_run_id, case.holder)
            self._await_reported_steps(case, steps)
        return self._admissions.admit(case, steps, in_force.meters.ready_for(call))

    def _await_reported_steps(self, case: GateContext, steps: Steps) -> None:
        """The step that a call lacks may be in a stock span that is stored but not yet settled."""
        if self._others_reported_at > self._feed.watermark:
            with self._lock:
                lacking = steps.refusal(case.call)
            if lacking:
                self._feed.wait()

    def _let_through(self, admission: Admission) -> GateAnswer:
        case, answer = admission.case, _allowed(admission)
        # Thousands of admissions are kept, and arguments can be whole files.
        case.request = replace(case.request, arguments=None, annotations=None)
        if admission.must_be_noted:
            answer.receipt, call = case.request.receipt or secrets.token_hex(16), case.call
            try:
                note = case.note(answer, call.time)
                self._receipts.issue(case.key, answer.receipt, note, admission.spent_approval)
            except Exception:
                self._admissions.give_back(
                    case.key, call.agent, call.request_id, admission.spent_approval
                )
                raise
        return answer

    def _let_through_again(self, earlier: Admission, case: GateContext) -> GateAnswer:
        if earlier.case.reading != case.reading:
            raise Conflict("these span ids belong to another call")
        answer = _allowed(earlier)
        if earlier.must_be_noted:
            answer.receipt = case.request.receipt
            # An asker with no receipt cannot withdraw, and so neither can the first.
            self._receipts.issue(case.key, answer.receipt or secrets.token_hex(16), note={})
        return answer

    def _end(self, admission: Admission, report: GateOutcome, in_force: _InForce) -> None:
        case = admission.case
        case.end(report)
        # Without a receipt, `blocked` is not believed, and only frees the call's slots.
        if report.outcome not in (Outcome.OK, Outcome.ERROR):
            return
        ok = report.outcome is Outcome.OK
        is_relied_on = ok and is_step(case.call.tool_name, case.compiled.policy)
        if is_relied_on or admission.slots:
            # The next policy, or the next process, learns of the end from the store.
            time = case.call.time + timedelta.resolution
            self._journal.write(case.note(_allowed(admission), time))
        if is_relied_on:
            in_force.steps.record(case.call, vouched=bool(case.holder))
        if admission.slots and case.compiled is not in_force.compiled:
            self._feed.wait()
            in_force.meters.refresh()

    def _withdraw(self, key: str, receipt: str, in_force: _InForce) -> None:
        if (note := self._receipts.withdraw(key, receipt)) is None:
            return
        # Settled first, or the call's earlier note would use it all up again.
        self._feed.wait()
        with self._feed.paused():
            if self._admissions.is_claimed(note):
                self._admissions.end(key)
            else:
                if approval_id := note[PRIVATE]["spent_approval"]:
                    self._approvals.mark_unused(approval_id)
                self._admissions.give_back(key, note["agent"], note["request_id"], approval_id)
        self._receipts.close(key, receipt)
        # A call from before a restart or a change of policy is counted from the store.
        in_force.meters.refresh()

    @contextmanager
    def _current(self) -> Iterator[_InForce]:
        """Yields the policy in force, and keeps it so.

        A new policy starts from the store. It waits until every decision under the old one is
        noted there, or the calls that were being let through would count for nothing.
        """
        if self._policies.current is not self._in_force.compiled:
            with self._policy_lock.alone():
                if (compiled := self._policies.current) is not self._in_force.compiled:
                    self._in_force = self._adopted(compiled)
        with self._policy_lock.shared():
            yield self._in_force

    def _adopted(self, compiled: CompiledPolicy) -> _InForce:
        self._feed.wait()
        return _InForce(
            compiled,
            BudgetCounters(compiled.policy, self._database, self._feed, self._lock),
            RunSteps(compiled.policy, self._database, self._lock),
        )


def _allowed(admission: Admission) -> GateAnswer:
    case = admission.case
    answer = case.answer(Decision.ALLOW, admission.approval.approval_id)
    is_relied_on = is_step(case.call.tool_name, case.compiled.policy)
    answer.report_outcome = is_relied_on or bool(admission.slots)
    return answer
