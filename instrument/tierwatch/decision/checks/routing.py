"""Says which calls must go to the gate. All other calls are decided in the agent's process."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tierwatch.classifier.result import Classification
from tierwatch.decision.checks.limits import approval_mode
from tierwatch.vocabulary import ApprovalMode, Tier

if TYPE_CHECKING:
    from tierwatch.policy.model import Budget, Policy


def budget_covers(budget: Budget, tool: str, tier: Tier) -> bool:
    return (budget.tool is None or budget.tool.match(tool)) and tier >= (budget.min_tier or Tier.T0)


def is_step(tool: str, policy: Policy) -> bool:
    """Whether some sequence requires a call of this tool as its earlier step."""
    return any(sequence.after.match(tool) for sequence in policy.sequences)


def in_sequence(tool: str, policy: Policy) -> bool:
    return is_step(tool, policy) or any(sequence.tool.match(tool) for sequence in policy.sequences)


def needs_history(tool: str, tier: Tier, policy: Policy) -> bool:
    """Whether a sequence or a budget may refuse the call. Only the gate knows of earlier calls."""
    return in_sequence(tool, policy) or any(
        budget.limit is not None and budget_covers(budget, tool, tier) for budget in policy.budgets
    )


def needs_gate(tool: str, call: Classification, policy: Policy, request_id: str = "") -> bool:
    return (
        bool(request_id)
        or approval_mode(call, policy) in (ApprovalMode.PER_RUN, ApprovalMode.PER_CALL)
        or needs_history(tool, call.risk_tier, policy)
    )
