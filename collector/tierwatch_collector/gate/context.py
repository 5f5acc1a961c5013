"""One call that the gate is asked about, classified and redacted as a received span is."""

import secrets
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from tierwatch.api.approvals import ApprovalRequest
from tierwatch.api.gate import GateAnswer, GateOutcome, GateRequest
from tierwatch.classifier import Classification
from tierwatch.conventions.sources import Source
from tierwatch.decision.checks.call import CallFacts, GateCall
from tierwatch.decision.checks.carried import carried_paths, carried_values
from tierwatch.decision.checks.claims import weigh_claim
from tierwatch.decision.checks.refusal import Refusal
from tierwatch.decision.checks.scripts import decode_scripts, without_script_secrets
from tierwatch.decision.checks.zones import with_paths
from tierwatch.digests import canonical_json
from tierwatch.policy.model import Policy
from tierwatch.vocabulary import ApprovalMode, Decision, Outcome
from tierwatch_collector.approvals.drafting import THIS_CALL_ONLY, HeldCallRequest
from tierwatch_collector.common.clock import microseconds, now
from tierwatch_collector.common.errors import Invalid
from tierwatch_collector.gate.journal import JournalEntry
from tierwatch_collector.ingest.classification import ClassifiedCall
from tierwatch_collector.ingest.compiled_policy import CompiledPolicy


@dataclass
class GateContext:
    request: GateRequest
    compiled: CompiledPolicy
    # This is the policy as the caller's profile changes it.
    policy: Policy
    classification: Classification
    classified: ClassifiedCall
    call: CallFacts
    # The agent whose token came with the request. It is empty if there was no such token.
    token_agent: str

    @classmethod
    def of(cls, request: GateRequest, compiled: CompiledPolicy, token_agent: str) -> Self:
        request = replace(request, agent=token_agent or request.agent)
        _check_ids(request)
        redaction, arguments = compiled.redaction, request.arguments
        scripts = decode_scripts(request.scripts)
        own = compiled.call_classifier.for_caller(request.agent, request.environment)
        found = own.classifier.classify(
            request.tool_name,
            arguments,
            annotations=request.annotations,
            environment=request.environment,
            workspace=request.workspace,
            scripts=scripts,
        )
        found = without_script_secrets(found, scripts, redaction.redactor)
        found = with_paths(found, request.real_reads, request.real_writes)
        weighed = weigh_claim(found, request.declared_tier)
        classified = own.describe(
            request.tool_name,
            # The gate always sees the whole call, so None means "no arguments", not "unknown".
            {} if arguments is None else arguments,
            found,
            weighed,
            claimed=request.declared_tier,
            workspace=request.workspace,
            repository=request.repository or request.workspace,
            stated_target=request.declared_target,
        )
        time = now()
        call = GateCall(
            time=time,
            began_at=time,
            ended_at=time,
            agent=redaction.label(request.agent),
            agent_run_id=redaction.identity(request.agent_run_id),
            user=redaction.identity(request.user),
            environment=redaction.label(request.environment),
            repository=classified.repository,
            tool_name=classified.tool_name,
            risk_tier=weighed.risk_tier,
            approval_mode=ApprovalMode(classified.approval_mode),
            target=classified.target,
            computed_target=classified.computed_target,
            target_digest=classified.target_digest,
            effect_digests=classified.effect_digests,
            arguments_digest=classified.arguments_digest,
            definition_digest=redaction.label(request.definition_digest),
            approval_id=redaction.label(request.approval_id),
            request_id=redaction.identity(request.request_id),
            carried=carried_values(carried_paths(classified.tool_name, compiled.policy), arguments),
            attested=request.attested,
            outcome=Outcome.UNKNOWN,
        )
        return cls(request, compiled, own.policy, weighed, classified, call, token_agent)

    @property
    def key(self) -> str:
        return span_key(self.request.trace_id, self.request.span_id, self.token_agent)

    def answer(self, decision: Decision, approval_id: str = "") -> GateAnswer:
        return GateAnswer(
            decision=decision,
            risk_tier=self.call.risk_tier,
            target=self.call.target,
            approval_id=approval_id,
            policy_version=self.compiled.version,
        )

    def refusal(self, refusal: Refusal, held_for: str = "") -> GateAnswer:
        classified = self.classified
        quote = self.compiled.redaction.quoting(
            self.request.arguments, classified.arguments, classified.tool_name
        )
        return replace(
            self.answer(Decision.NEEDS_APPROVAL if held_for else Decision.DENY, held_for),
            code=refusal.code.value,
            reason=quote(refusal.reason),
            retryable=refusal.retryable,
        )

    def end(self, report: GateOutcome) -> None:
        name, carried = self.compiled.redaction.built_in.name, self.call.carried
        results = {p: name(report.carried.get(p, "")) for p in carried if p.startswith("result")}
        self.call = replace(
            self.call, outcome=report.outcome, ended_at=now(), carried={**carried, **results}
        )

    def approval_request(self) -> ApprovalRequest:
        """Fills in a request from the call. The policy and the approver supply the rest."""
        request, call = self.request, self.call
        return HeldCallRequest.model_construct(
            agent=request.agent,
            agent_run_id=request.agent_run_id,
            user=request.user,
            environment=request.environment,
            workspace=request.workspace,
            repository=request.repository or request.workspace,
            annotations=request.annotations,
            scripts=request.scripts,
            requested_tool=request.tool_name,
            arguments={} if request.arguments is None else request.arguments,
            target=request.declared_target,
            risk_tier=request.declared_tier,
            definition_digest=request.definition_digest,
            reason=self.classified.reason,
            payload_summary=f"{call.tool_name} {self.classified.arguments}"[:500],
            expiry=THIS_CALL_ONLY if call.approval_mode is ApprovalMode.PER_CALL else "24h",
        )

    def decision_span(self, answer: GateAnswer, time: datetime) -> JournalEntry:
        """The gate's record of its answer, as a child of the span that the caller will send."""
        call = self.call
        refused = answer.decision is not Decision.ALLOW
        return self.classified._asdict() | {
            "name": "tierwatch.gate",
            "kind": "tool",
            "layer": Source.GATE.value,
            "service": call.agent,
            "agent": call.agent,
            "agent_run_id": call.agent_run_id,
            "user": call.user,
            "environment": call.environment,
            "tool_call_id": self.compiled.redaction.identity(self.request.tool_call_id),
            "request_id": call.request_id,
            "definition_digest": call.definition_digest,
            "carried": canonical_json(call.carried),
            "approval_id": answer.approval_id or call.approval_id,
            "attested": call.attested,
            # This column says that the agent was authenticated by its own token.
            "vouched": bool(self.token_agent),
            "outcome": Outcome.BLOCKED.value if refused else call.outcome.value,
            "refusal_decision": answer.decision.value if refused else "",
            "refusal_code": answer.code,
            "refusal_reason": answer.reason,
            "policy_version": self.compiled.version,
            "trace_id": self.request.trace_id,
            "parent_span_id": self.request.span_id,
            "span_id": secrets.token_hex(8),
            "time": microseconds(time),
            "ended_at": microseconds(max(time, call.ended_at)),
        }


def span_key(trace_id: str, span_id: str, token_agent: str) -> str:
    return f"{trace_id}{span_id}".lower() + token_agent


def _check_ids(request: GateRequest) -> None:
    for name, value, digits in (
        ("trace_id", request.trace_id, 32),
        ("span_id", request.span_id, 16),
    ):
        if len(value) != digits or value.lower().strip("0123456789abcdef") or not value.strip("0"):
            raise Invalid(f"{name} must be {digits} hex digits, not all zero")
    if not (request.agent and request.agent_run_id and request.tool_name):
        raise Invalid("agent, agent_run_id and tool_name must not be empty")
