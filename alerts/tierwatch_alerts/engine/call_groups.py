"""The record that rules see: the calls of one run that are alike in every field below."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal

from tierwatch.conventions.sources import Source
from tierwatch.vocabulary import Basis, Outcome, Tier, Verdict

# These sources report a call before the agent asks its user, who may still refuse it.
_BEFORE_ANY_PROMPT = (Source.FRAMEWORK, Source.PRE_HOOK, Source.HOST_LOG)
# These sources are inside the agent, so no other source knows better how a call ended.
_IN_THE_AGENT = (Source.LIBRARY, Source.HOOK)


@dataclass(frozen=True, slots=True)
class CallGroup:
    agent: str
    # Whether a token authenticated the agent's name.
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
    # The `Source` that reported the calls.
    layer: str
    imported: bool

    # The digest of the arguments. It is set only for denied calls, where an exact repeat matters.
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
        """Whether the call justifies a page: its tier is not a guess, and it really started."""
        maybe_held = self.outcome == Outcome.UNKNOWN and self.layer in _BEFORE_ANY_PROMPT
        return not (Basis(self.basis).unclassified or maybe_held or self.outcome == Outcome.BLOCKED)

    @property
    def may_be_attested_later(self) -> bool:
        """Whether these are T4 calls from stock spans, for which a later span may bring a yes."""
        is_unapproved = self.risk_tier == Tier.T4 and self.approval_verdict == Verdict.MISSING
        return is_unapproved and not self.layer

    @property
    def confirmed_by_agent(self) -> bool:
        return self.layer in _IN_THE_AGENT and self.outcome == Outcome.OK

    @property
    def description(self) -> str:
        """Such as `release-bot ran bash on pkg:site`."""
        verb = {"executed": "ran", "blocked": "tried", "unknown": "started"}[self.execution]
        on_target = f" on {self.target}" if self.target else ""
        return f"{self.agent} {verb} {self.tool_name}{on_target}"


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
# The SELECT list that yields `CallGroup` rows, in a query that ends in `GROUP BY ALL`.
COLUMNS = ", ".join(
    f"{_COMPUTED[field.name]} AS {field.name}" if field.name in _COMPUTED else field.name
    for field in fields(CallGroup)
)
