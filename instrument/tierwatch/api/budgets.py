"""How much of each budget is used."""

from datetime import datetime
from typing import Literal

from tierwatch.api.base import Model
from tierwatch.policy.model import Budget


class Level(Model):
    time: datetime
    used: float


class Spender(Model):
    owner: str
    """A run, an agent or a user, as the budget's `per` says."""
    used: float
    description: str
    """The amount with its unit."""
    standing: Literal["within", "warn", "over"]
    burn: list[Level]
    """The running total, at up to 60 times."""


class BudgetUse(Model):
    budget: Budget
    terms: str
    """The budget in words."""
    bound: float
    """Its `limit`, or `warn` if it has none."""
    since: datetime | None
    """When the present window began. Null when all time counts."""
    resets_at: datetime | None
    """The end of a calendar day or month."""
    spenders: list[Spender]
    """The five that used most. Of runs with no window, only those active in the last day."""
    unpriced: bool
    """A cost budget met a model with no price, whose use it cannot count."""
    incomplete: list[str] = []
    """Why the true totals are higher, and what to set: a sentence for each model or tool."""


class Budgets(Model):
    items: list[BudgetUse]
