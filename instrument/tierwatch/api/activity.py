"""What agents have been doing: over time, by agent, by tool and within one run."""

from datetime import datetime
from typing import Any

from tierwatch.api.base import Model, Page
from tierwatch.api.calls import RecordedCall
from tierwatch.api.definitions import DefinitionChange
from tierwatch.vocabulary import Basis, Tier


class Bucket(Model):
    start: datetime
    by_tier: dict[Tier, int]


class TierMix(Model):
    buckets: list[Bucket]
    """The oldest first. Those with no calls are left out."""


class CallCounts(Model):
    calls: int
    by_tier: dict[Tier, int]
    errors: int
    blocked: int
    unapproved: int
    """Calls that needed an approval, or could have none, and were not blocked."""
    last_seen: datetime


class AgentActivity(CallCounts):
    agent: str
    runs: int
    """Estimated once it is above 65,536."""
    tokens: int
    cost: float | None
    """US dollars for the models that have a price. Null when none has."""
    unpriced: bool
    """Some model has no price, so the true cost is higher."""


class ToolActivity(CallCounts):
    tool_name: str
    agents: list[str]
    """Up to 10."""


class UnclassifiedTool(Model):
    """A tool whose tier is a guess or the agent's own word, with its latest such call."""

    tool_name: str
    calls: int
    agents: list[str]
    last_seen: datetime
    risk_tier: Tier
    basis: Basis
    reason: str
    arguments: Any
    definition_change: DefinitionChange | None = None
    """Set while an MCP tool's definition waits for review. Such a tool may have no calls."""


class Usage(Model):
    """One response of a model."""

    time: datetime
    trace_id: str
    span_id: str
    model: str
    input_tokens: int
    output_tokens: int
    cost: float | None


class Timeline(Page[RecordedCall | Usage]):
    """One run's calls and model responses, the oldest first. The rest describes the whole run."""

    agents: list[str]
    users: list[str]
    environments: list[str]
    repositories: list[str]
    first_seen: datetime
    last_seen: datetime
    state: str
    """`started`, `ok` or `error`. Empty for a run that never announced itself."""
