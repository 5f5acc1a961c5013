"""Tool calls and their totals, as the API gives them."""

from datetime import datetime
from typing import Any

from tierwatch.api.base import Model
from tierwatch.vocabulary import Basis, Decision, Operation, Outcome, Tier, Verdict


class RecordedCall(Model):
    time: datetime
    ended_at: datetime
    trace_id: str
    span_id: str
    """The outermost of the spans that reported this call."""
    agent: str
    agent_run_id: str
    user: str
    environment: str
    repository: str = ""
    """The project of a shell or file call, if the agent's side knew it."""
    tool_name: str
    arguments: Any
    """Redacted. Null when the sender did not capture them."""
    request_id: str
    risk_tier: Tier
    claimed_tier: Tier | None
    basis: Basis
    reason: str
    """Why the call has its tier."""
    target: str
    operations: list[Operation]
    approval_id: str | None
    approval_verdict: Verdict
    approval_reason: str
    decision: Decision
    refusal_code: str
    refusal_reason: str
    """Why the call was refused, or would have been when enforcing."""
    outcome: Outcome
    error: str
    policy_version: str
    imported: bool
    """History that an admin imported. It pages nobody."""


class Summary(Model):
    calls: int
    by_tier: dict[Tier, int]
    by_outcome: dict[Outcome, int]
    input_tokens: int
    output_tokens: int
    cost: float | None
    """US dollars for the models that have a price. Null when tokens were used and none has."""
    unpriced_models: list[str]
