"""What an agent and the gate say to each other. Plain dataclasses, so hooks need no pydantic."""

from dataclasses import dataclass, field
from typing import Any

from tierwatch.vocabulary import Decision, Outcome, Tier


@dataclass(slots=True, kw_only=True)
class GateRequest:
    """`POST /api/v1/gate/check`. Asking again with the same ids is safe, and counts once."""

    # The ids, in hex, of the span that will report this call. The gate's record becomes its child.
    trace_id: str
    span_id: str
    agent: str
    agent_run_id: str
    tool_name: str
    # Complete and unredacted. The gate stores only the redacted form.
    arguments: Any = None
    user: str = ""
    environment: str = ""
    workspace: str = ""
    # Such as `acme/site`. It stands for the `.` in a target such as `repo:.`.
    repository: str = ""
    declared_tier: Tier | None = None
    declared_target: str = ""
    approval_id: str = ""
    request_id: str = ""
    tool_call_id: str = ""
    definition_digest: str = ""
    annotations: dict[str, Any] | None = None
    # Where the call's paths lead once symbolic links are followed.
    real_reads: list[str] = field(default_factory=list)
    real_writes: list[str] = field(default_factory=list)
    # The scripts that the call would run, as in `tierwatch.scripts` but unredacted. None is stored.
    scripts: str = ""
    # The framework's own prompt for this call was answered with yes.
    attested: bool = False
    # The caller will ask its own user before it runs the call, if the answer has `ask_user`.
    can_ask_user: bool = False
    # A secret of the asker's choice, new for each request. With it the request can be withdrawn
    # even if no answer comes. If it is empty, the gate chooses one.
    receipt: str = ""


@dataclass(slots=True, kw_only=True)
class GateAnswer:
    """What `POST /api/v1/gate/check` returns."""

    decision: Decision
    risk_tier: Tier
    target: str
    # The approval that let the call through, or the request that now waits for a person.
    approval_id: str = ""
    # Where an approver can answer the request that waits.
    link: str = ""
    # `per_run` or `per_call`, if the call is allowed only once the caller's own user says yes.
    ask_user: str = ""
    code: str = ""
    reason: str = ""
    retryable: bool = False
    # Whether the gate must hear how the call ended before the run's next call.
    report_outcome: bool = False
    # If the call is blocked after all, a report with this gets back what the call used up.
    receipt: str = ""
    # A caller that holds another version should fetch the policy again.
    policy_version: str = ""


@dataclass(slots=True, kw_only=True)
class GateOutcome:
    """`POST /api/v1/gate/finish`."""

    trace_id: str
    span_id: str
    outcome: Outcome
    carried: dict[str, str] = field(default_factory=dict)
    receipt: str = ""
