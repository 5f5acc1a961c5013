"""What recorded traffic suggests adding to the policy."""

from datetime import datetime

from tierwatch.api.base import Model
from tierwatch.policy.model import Budget
from tierwatch.vocabulary import Tier


class ToolSuggestion(Model):
    tool_name: str
    tier: Tier
    """The highest tier that its name, its arguments or its caller indicated."""
    reason: str
    by_tier: dict[Tier, int]
    """Its recorded calls."""
    agents: list[str]
    """Up to 10."""
    last_seen: datetime
    obstacle: str
    """Why one tier must not be fixed for this tool. Empty if it may be."""


class Spread(Model):
    """How much was used in each run, or in each of an agent's minutes or days."""

    samples: int
    median: float
    p99: float
    peak: float


class BudgetSuggestion(Model):
    budget: Budget
    seen: Spread


class Suggestions(Model):
    calls: int
    first_seen: datetime | None
    last_seen: datetime | None
    tools: list[ToolSuggestion]
    """The MCP tools and the unclassified tools that the policy in force does not cover."""
    tools_left_out: int
    """How many of the least used tools were not looked at, when there are thousands."""
    budgets: list[BudgetSuggestion]
