"""In enforce mode, decides one call before it runs and reports its outcome to the gate."""

import threading

from tierwatch.api.gate import GateAnswer
from tierwatch.decision.checks.limits import approval_mode
from tierwatch.decision.checks.refusal import Code, Refusal
from tierwatch.decision.context import CallContext
from tierwatch.decision.toolcall import ToolCall
from tierwatch.library.runtime import Runtime
from tierwatch.library.waiting import in_thread
from tierwatch.vocabulary import ApprovalMode, Decision, Outcome

_USAGE_FLUSH_MILLIS = 2000


class Enforcement:
    def __init__(self, runtime: Runtime, call: ToolCall, approval_timeout: float) -> None:
        self._runtime = runtime
        self._call = call
        self._approval_timeout = approval_timeout
        # The event is created only when the gate is asked, as it costs more than a local decision.
        self._abandoned: threading.Event | None = None
        self._lock = threading.Lock()
        self._latest: GateAnswer | None = None
        self._policies = runtime.policy_watch.current
        self.context = CallContext(call, self._policies)

    @property
    def asked_gate(self) -> bool:
        return self._abandoned is not None

    @property
    def is_on_record(self) -> bool:
        """Whether the gate has stored the call. That is certain only if it needed approval."""
        policy = self.context.policies.ours.policy
        mode = approval_mode(self.context.classification, policy)
        return self.asked_gate and mode is not ApprovalMode.AUTO

    def decide(self) -> GateAnswer:
        if not self._runtime.policy_watch.asked.is_set():
            self._runtime.policy_watch.await_first_answer()
        return self._decide_locally() or self._ask()

    async def decide_async(self) -> GateAnswer:
        if not self._runtime.policy_watch.asked.is_set():
            await in_thread(self._runtime.policy_watch.await_first_answer)
        return self._decide_locally() or await in_thread(self._ask)

    def abandon(self, error: BaseException) -> GateAnswer:
        """Refuse the call, because the caller stopped waiting or because deciding failed."""
        with self._lock:
            if self._abandoned is not None:
                self._abandoned.set()
            latest = self._latest
        if latest is not None and latest.decision is not Decision.ALLOW:
            return latest
        if latest is not None:
            threading.Thread(target=self.withdraw, args=(latest,), daemon=True).start()
        reason = f"No decision was reached on this call ({type(error).__name__})."
        return self.context.refuse(Refusal(Code.GATE_UNREACHABLE, reason, retryable=True))

    def report(self, outcome: Outcome, carried: dict[str, str]) -> None:
        self.context.report(self._runtime.gate, outcome, carried)

    def withdraw(self, answer: GateAnswer) -> None:
        self.context.withdraw(self._runtime.gate, answer)
        self._runtime.gate.withdraw_in_background()

    def _decide_locally(self) -> GateAnswer | None:
        self._use_latest_policy()
        if (answer := self.context.decide_locally()) is None:
            self._abandoned = threading.Event()
        return answer

    def _use_latest_policy(self) -> None:
        if (policies := self._runtime.policy_watch.current) is not self._policies:
            self._policies, self.context = policies, CallContext(self._call, policies)

    def _ask(self) -> GateAnswer:
        runtime = self._runtime
        if runtime.has_unsent_usage and self._has_usage_limits():
            runtime.has_unsent_usage = False
            runtime.tracing.processor.force_flush(_USAGE_FLUSH_MILLIS)
        answer = self.context.ask(
            runtime.gate,
            wait=self._approval_timeout,
            stop=self._abandoned,
            on_hold=self._store_answer,
        )
        if self._store_answer(answer):
            self.withdraw(answer)
        elif answer.decision is not Decision.ALLOW:
            runtime.gate.withdraw_in_background()
        if answer.policy_version not in ("", runtime.policy_watch.version):
            runtime.policy_watch.refresh()
            self._use_latest_policy()
        return answer

    def _store_answer(self, answer: GateAnswer) -> bool:
        """Store the gate's latest answer. Returns whether the caller has stopped waiting."""
        with self._lock:
            self._latest = answer
            return self._abandoned is not None and self._abandoned.is_set()

    def _has_usage_limits(self) -> bool:
        servers = self.context.policies.servers
        return servers is not None and any(
            budget.measure in ("tokens", "cost") and budget.limit is not None
            for budget in servers.policy.budgets
        )
