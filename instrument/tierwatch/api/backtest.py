"""What a proposed policy would have changed on stored calls."""

from tierwatch.api.base import Model
from tierwatch.api.drift import CallFilter
from tierwatch.vocabulary import Decision, Tier


class Change(Model):
    """Calls of one agent and tool that would be judged otherwise, each taken alone."""

    agent: str
    tool_name: str
    tier_before: Tier
    tier_after: Tier
    decision_before: Decision
    decision_after: Decision
    calls: int
    example: str
    reason: str
    filter: CallFilter
    """A filter for the agent's calls to the tool at `tier_before`, which include these calls."""

    @property
    def moves(self) -> list[str]:
        """The change of tier and the change of decision, in words."""
        pairs = (self.tier_before, self.tier_after), (self.decision_before, self.decision_after)
        return [" → ".join(dict.fromkeys(pair)).replace("_", " ") for pair in pairs]


class HistoryCheck(Model):
    """A sequence or budget that the policy in force lacks, or states otherwise."""

    name: str
    before: int | None
    """Breaches under the policy in force. Null if it has nothing of this name."""
    after: int | None
    not_judged: int = 0


class Backtest(Model):
    policy_version: str
    calls: int
    changed: int
    not_judged: int
    """Calls of which too little is stored to judge them again. They may or may not change."""
    changes: list[Change]
    """The largest first, up to 200."""
    sequences: list[HistoryCheck]
    """Counts calls that lacked their earlier step."""
    budgets: list[HistoryCheck]
    """Counts charges made above `limit`, or above `warn` if there is none, at the stored tiers."""

    @property
    def summary(self) -> str:
        return (
            f"{self.changed:,} of {self.calls:,} calls would change in tier or decision. "
            f"{self.not_judged:,} could not be judged again."
        )
