"""Decides a call before it runs: in this process if possible, and otherwise at the gate.

Example: by default, `decide_locally` allows `git status`, and refuses a T5 call. For `npm publish`
it returns None, because only the gate knows of approvals. The caller then uses `ask`.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Event

from tierwatch.api.gate import GateAnswer, GateOutcome, GateRequest
from tierwatch.api.transport import TransportError
from tierwatch.classifier import Classification
from tierwatch.decision.assessor import Assessment, Assessor
from tierwatch.decision.checks.limits import accepts_attested, approval_mode, limit_refusals
from tierwatch.decision.checks.refusal import Code, Refusal
from tierwatch.decision.checks.routing import needs_gate, needs_history
from tierwatch.decision.checks.zones import follow_links
from tierwatch.decision.gate_client import PENDING, GateClient, is_transient
from tierwatch.decision.toolcall import ToolCall
from tierwatch.vocabulary import ApprovalMode, Decision, Mode, Outcome, Tier

_POLICIES_DISAGREE = Refusal(
    Code.APPROVAL,
    "The agent's own policy wants approval for this call, but the server's takes none. "
    "Ask their owners to make the two agree.",
)


@dataclass(frozen=True, slots=True)
class Policies:
    """The policies that apply at one moment."""

    # This is the caller's own policy. Without one it is the server's, or else an assumed one.
    ours: Assessor
    # This is the server's policy as last seen. It may be the same object as `ours`.
    servers: Assessor | None = None
    # The server's policy is newer than this release, or its cached copy is damaged. Only the gate
    # can allow a call.
    unreadable: bool = False
    # The agent that our token names. Its limits hold, whatever the caller calls itself.
    token_agent: str = ""

    @property
    def know_server(self) -> bool:
        return self.servers is not None and not self.servers.assumed

    def for_agent(self, agent: str) -> "Policies":
        """Each policy as the agent's profile changes it. A token's agent outranks `agent`."""
        ours, servers = self.ours, self.servers
        if not (ours.policy.profiles or (servers and servers.policy.profiles)):
            return self
        agent = self.token_agent or agent
        return replace(
            self, ours=ours.for_agent(agent), servers=servers and servers.for_agent(agent)
        )

    def demand_enforcing(self, agent: str) -> bool:
        """Whether either policy makes this agent enforce, whatever its own setting."""
        own = self.for_agent(agent)
        return Mode.ENFORCE in (own.ours.policy.mode, own.servers and own.servers.policy.mode)


class CallContext:
    """One call, assessed under the policies that applied when it was made."""

    __slots__ = ("assessment", "call", "classification", "policies")

    def __init__(self, call: ToolCall, policies: Policies) -> None:
        self.call = call
        self.policies = policies = policies.for_agent(call.agent)
        self.assessment: Assessment = policies.ours.assess(call)
        found = self.assessment.classification
        if (found.reads or found.writes) and self._may_have_zones():
            with suppress(OSError, ValueError):  # The text is not a valid file name.
                found = follow_links(found, policies.ours.workspace)
        self.classification: Classification = found

    def decide_locally(self) -> GateAnswer | None:
        """Return the decision, or None if only the gate can make it."""
        if self.policies.unreadable and self.policies.ours.assumed:
            return None
        ours, found = self.policies.ours, self.classification
        if refusals := self._refusals(ours, found):
            # The server's real policy may give a tier to a call that the assumed one does not know.
            final = [r for r in refusals if not (ours.assumed and r.code is Code.UNCLASSIFIED)]
            return self.refuse(final[0]) if final else None
        if needs_gate(self.call.tool, found, ours.policy, self.call.request_id):
            return None
        if self.policies.unreadable or self._concerns_server():
            return None
        return GateAnswer(decision=Decision.ALLOW, risk_tier=found.risk_tier, target="")

    def ask(
        self,
        gate: GateClient,
        *,
        wait: float = 0,
        stop: Event | None = None,
        on_hold: Callable[[GateAnswer], object] | None = None,
        can_ask_user: bool = False,
    ) -> GateAnswer:
        """Ask the gate, and wait for a person for up to `wait` seconds or until `stop` is set.

        A caller that says `can_ask_user` must get its user's yes if the answer has `ask_user`.
        """
        request, deadline = self._request(), time.monotonic() + wait
        ours, found = self.policies.ours, self.classification
        request.can_ask_user = can_ask_user and (
            ours.assumed or accepts_attested(found.risk_tier, ours.policy)
        )
        try:
            answer = gate.check(request)
            answered = set()
            while answer.decision is Decision.NEEDS_APPROVAL and answer.approval_id not in answered:
                if on_hold is not None:
                    on_hold(answer)
                if not answer.approval_id or (left := deadline - time.monotonic()) <= 0:
                    break
                approval = gate.wait(answer.approval_id, left, stop)
                # A call that nobody waits for any more must not use up its approval.
                if approval["state"] == PENDING or (stop is not None and stop.is_set()):
                    break
                if approval["state"] == "rejected":
                    note = approval.get("note") or "no reason was given"
                    reason = f"A person rejected this call: {note}. Do not repeat it."
                    return self.refuse(Refusal(Code.APPROVAL, reason), answer)
                answered.add(answer.approval_id)
                answer = gate.check(request)
        except TransportError as error:
            if (
                request.can_ask_user
                and is_transient(error)
                and (answer_now := self._without_gate())
            ):
                return answer_now
            reason = f"This call needs the gate, which gave no decision: {error}"
            return self.refuse(Refusal(Code.GATE_UNREACHABLE, reason, is_transient(error)))
        if (mode := self._unmet_own_approval(answer)) is None:
            return answer
        if request.can_ask_user:
            return (
                answer
                if answer.ask_user == ApprovalMode.PER_CALL
                else replace(answer, ask_user=mode)
            )
        self.withdraw(gate, answer)
        return self.refuse(_POLICIES_DISAGREE, answer)

    def report(
        self, gate: GateClient, outcome: Outcome, carried: dict[str, str], receipt: str = ""
    ) -> None:
        ids = {"trace_id": f"{self.call.trace_id:032x}", "span_id": f"{self.call.span_id:016x}"}
        gate.finish(GateOutcome(**ids, outcome=outcome, carried=carried, receipt=receipt))

    def withdraw(self, gate: GateClient, answer: GateAnswer) -> None:
        """The call will not run, so the gate can give back whatever it had set aside."""
        if answer.report_outcome or answer.receipt:
            self.report(gate, Outcome.BLOCKED, {}, answer.receipt)

    def refuse(self, refusal: Refusal, answer: GateAnswer | None = None) -> GateAnswer:
        tier = self.classification.risk_tier
        answer = answer or GateAnswer(decision=Decision.DENY, risk_tier=tier, target="")
        code, reason, retryable = refusal
        return replace(
            answer, decision=Decision.DENY, code=str(code), reason=reason, retryable=retryable
        )

    def _unmet_own_approval(self, answer: GateAnswer) -> ApprovalMode | None:
        """The approval that the caller's own policy wants for a call that the gate allowed."""
        ours = self.policies.ours
        has_own = not ours.assumed and ours is not self.policies.servers
        approved = answer.approval_id or self.call.attested
        if answer.decision is not Decision.ALLOW or approved or not has_own:
            return None
        mode = approval_mode(self.classification, ours.policy)
        return None if mode is ApprovalMode.AUTO else mode

    def _without_gate(self) -> GateAnswer | None:
        """In an outage, the user may still be asked if the server's last policy wants no more."""
        ours, found = self.policies.ours, self.classification
        tier = found.risk_tier
        if ours is not self.policies.servers or tier >= Tier.T4 or self._refusals(ours, found):
            return None
        if needs_history(self.call.tool, tier, ours.policy):
            return None
        mode = approval_mode(found, ours.policy)
        return GateAnswer(decision=Decision.ALLOW, risk_tier=tier, target="", ask_user=mode)

    def _concerns_server(self) -> bool:
        servers = self.policies.servers
        if servers is None or servers is self.policies.ours:
            return False
        found = CallContext(self._as_claimed(), Policies(servers, servers)).classification
        refused = bool(self._refusals(servers, found))
        return refused or needs_gate(self.call.tool, found, servers.policy)

    def _as_claimed(self) -> ToolCall:
        """The call as the server sees it: a tier from the caller's own policy is only a claim."""
        if self.assessment.provisional or self.policies.ours is self.policies.servers:
            return self.call
        return replace(self.call, declared_tier=self.classification.risk_tier)

    def _refusals(self, assessor: Assessor, found: Classification) -> list[Refusal]:
        return limit_refusals(
            found,
            assessor.policy,
            agent=self.policies.token_agent or self.call.agent,
            environment=assessor.environment,
            workspace=assessor.workspace,
        )

    def _may_have_zones(self) -> bool:
        ours, servers = self.policies.ours, self.policies.servers
        if servers is None or servers.assumed:
            return True
        return ours.policy.zones is not None or servers.policy.zones is not None

    def _request(self) -> GateRequest:
        call, ours = self._as_claimed(), self.policies.ours
        return GateRequest(
            trace_id=f"{call.trace_id:032x}",
            span_id=f"{call.span_id:016x}",
            agent=call.agent,
            agent_run_id=call.run_id,
            tool_name=call.tool,
            arguments=call.arguments,
            user=call.user,
            environment=ours.environment,
            workspace=ours.workspace,
            repository=ours.repository,
            declared_tier=call.declared_tier,
            declared_target=call.declared_target,
            approval_id=call.approval_id,
            request_id=call.request_id,
            tool_call_id=call.tool_call_id,
            definition_digest=call.definition_digest,
            annotations=call.annotations,
            real_reads=list(self.classification.reads),
            real_writes=list(self.classification.writes),
            scripts=self.assessment.scripts,
            attested=call.attested,
        )
