"""What the history and approval checks need to know about one call."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from tierwatch.vocabulary import ApprovalMode, Outcome, Tier


@dataclass(slots=True, kw_only=True)
class CallFacts:
    time: datetime
    ended_at: datetime
    # This is the start of the innermost span. An outer span may include the wait for approval.
    began_at: datetime
    agent: str
    agent_run_id: str
    user: str
    environment: str
    repository: str
    tool_name: str
    risk_tier: Tier
    approval_mode: ApprovalMode
    # The target that the caller named, or else the one that the classifier found.
    target: str
    computed_target: str
    # This is empty unless the caller named the target.
    target_digest: str
    effect_digests: str
    # This is empty when the arguments were not captured.
    arguments_digest: str
    definition_digest: str
    approval_id: str
    request_id: str
    carried: Mapping[str, str]
    attested: bool
    outcome: Outcome

    # True for a call that is being decided, and false for one that a span reports.
    at_gate: ClassVar[bool] = False


class GateCall(CallFacts):
    at_gate = True
