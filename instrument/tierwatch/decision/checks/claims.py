"""Weighs the tier that a caller states against the one that its arguments show."""

from dataclasses import replace

from tierwatch.classifier.result import Classification
from tierwatch.vocabulary import Basis, Tier


def weigh_claim(found: Classification, claimed: Tier | None) -> Classification:
    """The higher tier wins. For an unknown tool, the caller's tier is used even if it is lower."""
    if claimed is None:
        return found
    confirms_guess = claimed == found.risk_tier and found.basis is Basis.INFERRED
    if claimed > found.risk_tier or confirms_guess or not found.known_tool:
        reason = f"declared {claimed} by the caller"
        return replace(found, risk_tier=claimed, basis=Basis.CLAIMED, reason=reason, approval=None)
    return found
