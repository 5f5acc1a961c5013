"""Calls as rules see them: those of a run that differ in nothing that matters are one record."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal

from tierwatch.conventions.sources import Source
from tierwatch.vocabulary import Basis, Outcome

# After these have spoken, a framework or a coding agent may still ask its user, and be told no.
_BEFORE_ANY_PROMPT = (Source.FRAMEWORK, Source.PRE_HOOK, Source.HOST_LOG)
# These are in the agent itself, so no other layer knows better what became of its call.
_IN_THE_AGENT = (Source.LIBRARY, Source.HOOK)


@dataclass(frozen=True, slots=True)
class CallGroup:
    agent: str
    vouched: bool
    agent_run_id: str
    user: str
    environment: str
    repository: str
    tool_name: str
    target: str
    risk_tier: str
    claimed_tier: str
    basis: str
    operations: list[str]
    confidential: bool
    approval_verdict: str
    approval_reason: str
    boundary_breach: str
    history_breach: str
    outcome: str
    layer: str
    imported: bool

    # Only for denied calls, where an exact repeat matters.
    denied_digest: str
    count: int
    first_seen: datetime
    last_seen: datetime
    first_received: datetime
    last_arguments: str
    last_reason: str
    last_refusal: str
    trace_ids: list[str]

    @property
    def execution(self) -> Literal["executed", "blocked", "unknown"]:
        if self.outcome == Outcome.BLOCKED:
            return "blocked"
        return "unknown" if self.outcome == Outcome.UNKNOWN else "executed"

    @property
    def is_certain(self) -> bool:
        """Whether it is sure enough to wake someone: the tier is no guess, and the call began."""
        maybe_held = self.outcome == Outcome.UNKNOWN and self.layer in _BEFORE_ANY_PROMPT
        return not (Basis(self.basis).unclassified or maybe_held or self.outcome == Outcome.BLOCKED)

    @property
    def is_witnessed(self) -> bool:
        return self.layer in _IN_THE_AGENT and self.outcome == Outcome.OK

    @property
    def description(self) -> str:
        """Such as `release-bot ran bash on pkg:site`."""
        verb = {"executed": "ran", "blocked": "tried", "unknown": "started"}[self.execution]
        return f"{self.agent} {verb} {self.tool_name}" + (
            f" on {self.target}" if self.target else ""
        )


_COMPUTED = {
    "denied_digest": "if(decision = 'deny', arguments_digest, '')",
    "count": "count()",
    "first_seen": "min(time)",
    "last_seen": "max(time)",
    "first_received": "min(received_at)",
    "last_arguments": "argMax(arguments, time)",
    "last_reason": "argMax(reason, time)",
    "last_refusal": "argMax(refusal_reason, time)",
    "trace_ids": "groupArraySorted(5)(lower(hex(trace_id)))",
}
# For a query that ends in `GROUP BY ALL`.
COLUMNS = ", ".join(
    f"{_COMPUTED[field.name]} AS {field.name}" if field.name in _COMPUTED else field.name
    for field in fields(CallGroup)
)
