"""Runs found by their ids, with what each did."""

from typing import Annotated

from pydantic import Field

from tierwatch.api.base import Model
from tierwatch.vocabulary import Outcome, Tier

MOST_PATTERNS = 50


class RunSearch(Model):
    patterns: list[Annotated[str, Field(max_length=1_000)]] = Field(
        min_length=1, max_length=MOST_PATTERNS
    )
    """Globs for a whole run id, in any letter case."""
    cursor: str | None = None


class CallCount(Model):
    """A run's calls of one tool, tier and outcome. The rest describes the first of them."""

    tool_name: str
    risk_tier: Tier
    outcome: Outcome
    count: int
    target: str
    reason: str


class RecordedRun(Model):
    agent_run_id: str
    calls: list[CallCount]
    """Empty for a run that called no tool."""
