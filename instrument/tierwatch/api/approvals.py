"""Requests for approval, and people's answers to them."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import StringConstraints, computed_field

from tierwatch.api.base import Model
from tierwatch.vocabulary import Tier

Name = Annotated[str, StringConstraints(max_length=1_000)]
Prose = Annotated[str, StringConstraints(strip_whitespace=True, max_length=20_000)]
ApprovalState = Literal["pending", "approved", "rejected", "expired", "used"]
# How the fields of a `Justification` are named to people.
FIELD_LABELS = {
    "reason": "Reason",
    "payload_summary": "Payload summary",
    "business_owner": "Business owner",
    "alternatives_checked": "Alternatives checked",
    "diff_summary": "Diff summary",
    "rollback_plan": "Rollback plan",
    "expiry": "Expiry",
}
# The reason of a rejection for which the person typed none.
NO_REASON = "no reason was given"


class Justification(Model):
    """What the policy's `require` list can ask for."""

    reason: Prose = ""
    payload_summary: Prose = ""
    business_owner: Prose = ""
    alternatives_checked: Prose | list[Prose] = ""
    diff_summary: Prose = ""
    rollback_plan: Prose = ""
    expiry: Name = ""
    """A time with its offset, a duration from the request such as `10m`, or `this_call_only`."""


class ApprovalRequest(Justification):
    agent: Annotated[Name, StringConstraints(min_length=1)]
    agent_run_id: Annotated[Name, StringConstraints(min_length=1)]
    requested_tool: Annotated[Name, StringConstraints(min_length=1)]
    arguments: Any = None
    """Exactly what the tool will receive."""
    target: Name | None = None
    """By default, the classifier's."""
    risk_tier: Tier | None = None
    """Counts only when it is above the classifier's, or the tool is unknown."""
    user: Name | None = None
    environment: Name = ""
    """If it is left out, the approval holds in any environment."""
    workspace: Name = ""
    repository: Name = ""
    """Such as `acme/site`. If it is left out, the approval holds in any repository."""
    definition_digest: Name = ""


class Consent(Justification):
    """An approval, with any required fields that the request did not fill in."""

    note: Prose = ""
    decided_by: Name = ""
    """For an outside system with an admin's token: the person who decided there."""


class Rejection(Model):
    reason: Annotated[Prose, StringConstraints(min_length=1)]
    decided_by: Name = ""
    """For an outside system with an admin's token: the person who decided there."""


class Approval(Justification):
    approval_id: str
    state: ApprovalState = "pending"
    agent: str
    agent_run_id: str
    user: str
    environment: str
    repository: str = ""
    requested_tool: str
    arguments: Any
    """What will really run, redacted. While the request waits, a caller who may decide gets all of
    it, with only secrets masked."""
    arguments_digests: list[str]
    definition_digest: str
    target: str
    computed_target: str
    target_digest: str = ""
    effects: list[str] = []
    """What the call does, and to which target, in words."""
    effect_digests: list[str] = []
    risk_tier: Tier
    tier_reason: str
    single_use: bool
    """Whether it covers one call with exactly these arguments, or the same effects for a run."""
    missing: list[str]
    """Required fields that the approver must supply."""
    requested_by: str
    filed_by_gate: bool = False
    requested_at: datetime
    expires_at: datetime
    decided_by: str = ""
    approver_aliases: list[str] = []
    """Pseudonyms of the approver's other names, such as their login, to detect self-approval."""
    user_alias: str = ""
    """If the user is an e-mail address, a pseudonym of the part before its `@`."""
    decided_at: datetime | None = None
    note: str = ""
    """What the approver said. For a rejection, the reason."""
    voided_because: str = ""
    """Why the server made it expire early."""

    def statements(self) -> dict[str, str]:
        """The fields of the justification that tell an approver something more, by their labels."""
        # The gate writes these from the tier's reason, the arguments and the scope.
        repeated = ("reason", "payload_summary", "expiry") if self.filed_by_gate else ()
        fields = {label: name for name, label in FIELD_LABELS.items() if name not in repeated}
        return {label: text for label, name in fields.items() if (text := getattr(self, name))}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def scope(self) -> str:
        """What a yes covers, in words."""
        if self.single_use:
            calls = "one call, with exactly these arguments"
        elif self.effects:
            calls = f"any call of this tool that only {' or '.join(self.effects)}"
        else:
            calls = "this tool and target with any arguments"
        terms = [calls]
        if self.repository and self.repository not in calls:
            terms.append(f"in {self.repository}")
        if self.environment:
            terms.append(f"in the environment {self.environment}")
        return ", ".join(terms if self.single_use else [*terms, "for the rest of the run"])
