"""What a rule is, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from tierwatch.api.alerts import Facts
from tierwatch.policy.model import Policy
from tierwatch_collector.common.clock import EPOCH

if TYPE_CHECKING:
    from tierwatch_alerts.engine.context import EvalContext


class Finding(Facts):
    # Findings with the same key share an alert.
    key: str
    # The key that release 0.1.0 stored for these calls, where that is another.
    former_key: str = ""
    # For an alert that may span several: each environment, repository and user of its calls.
    places: list[str] = []
    # A few of the calls' traces. By them an alert follows calls that move to another run.
    trace_ids: list[str] = []
    # Whether more of the same, after the alert was resolved, is a new occurrence.
    recurs: bool = True
    # A span that arrives before this may still disprove it, so nobody is told sooner.
    sure_at: datetime = EPOCH


@dataclass(frozen=True)
class RuleResult:
    """All that is now true of one part of the data."""

    family: str
    findings: Sequence[Finding]
    # Selects, in SQL, the family's alerts about that part. Any that has no finding is withdrawn.
    # None if the part is known to have no alert.
    examined: str | None = "true"
    parameters: Mapping[str, Any] = field(default_factory=dict)
    # False when the lack of a finding disproves nothing.
    withdraws: bool = True


@dataclass(frozen=True)
class RuleGroup:
    """Rules that run together, on a thread and a cursor of their own."""

    name: str
    # A round costs much however little is new. So the lane rests after it, until it has taken only
    # this share of the time, but for its alerts' sake no more than `longest_rest` seconds.
    share: float = 1
    longest_rest: float = 0
    # How long a call's stragglers get to arrive before it may open an alert.
    grace: timedelta = timedelta()
    # Its rules read a few runs, and settling waits for them. Other lanes sum over days and months.
    by_run: bool = False


PROMPT = RuleGroup("prompt", by_run=True)
ORDERED = RuleGroup("ordered", share=0.03, longest_rest=3, grace=timedelta(seconds=2), by_run=True)
TOTALS = RuleGroup("totals", share=0.1, longest_rest=2)
CALENDAR = RuleGroup("calendar", share=0.005, longest_rest=30)


@dataclass(frozen=True)
class Rule:
    id: str
    lane: RuleGroup
    sweep: Callable[[EvalContext], Iterable[RuleResult]]
    # For a rule made by `call_rule`, which describes them.
    where: str = ""
    cue: str = ""
    # Where the passing of time can be the fault: how often to look though nothing arrives.
    idle_every: Callable[[Policy], timedelta] | None = None
