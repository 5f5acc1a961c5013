"""What a rule is, what it returns, and the groups in which rules are evaluated."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from tierwatch.api.alerts import Facts
from tierwatch.policy.model import Policy
from tierwatch_alerts.engine.context import CallSelector, EvalContext
from tierwatch_collector.common.clock import EPOCH


class Finding(Facts):
    # Findings with the same key share an alert.
    key: str
    # The key that release 0.1.0 stored for the same calls, if it was a different one.
    former_key: str = ""
    # Each (environment, repository, user) of the calls, if one alert can span several.
    places: list[str] = []
    # A few of the calls' trace ids. They let an alert follow calls that move to another run.
    trace_ids: list[str] = []
    # Whether more such calls open a new alert, after a person has resolved the first.
    recurs: bool = True
    # Spans that arrive before this time may disprove the finding, so nobody is notified sooner.
    notify_after: datetime = EPOCH


@dataclass(frozen=True)
class RuleResult:
    """All of a rule's findings about the part of the data that it examined."""

    # The rule's id, or a subdivision of it, such as `budget_overrun.daily-spend`.
    family: str
    findings: Sequence[Finding]
    # A SQL condition that selects the family's alerts about that part, or None if it has none. A
    # selected alert that no longer has a finding is withdrawn.
    examined: str | None = "true"
    parameters: Mapping[str, Any] = field(default_factory=dict)
    # False if a missing finding does not disprove an alert.
    withdraws: bool = True


@dataclass(frozen=True)
class RuleGroup:
    """Rules that are evaluated together, with a thread and a cursor of their own."""

    name: str
    # The pause between evaluations. Each has a fixed cost, however few calls are new.
    interval: timedelta = timedelta()
    # How long a call waits before it may open an alert, so that earlier calls can still arrive.
    grace: timedelta = timedelta()
    # Whether the rules read single runs, and not totals. No calls are written while they do.
    by_run: bool = False


# Here "prompt" means "without delay". The names are stored in cursors and shown in metrics.
PROMPT = RuleGroup("prompt", by_run=True)
ORDERED = RuleGroup("ordered", timedelta(seconds=2), grace=timedelta(seconds=2), by_run=True)
TOTALS = RuleGroup("totals", timedelta(seconds=1))
CALENDAR = RuleGroup("calendar", timedelta(seconds=30))


@dataclass(frozen=True)
class Rule:
    id: str
    group: RuleGroup
    evaluate: Callable[[EvalContext], Iterable[RuleResult]]
    selector: CallSelector | None = None
    # For a rule about time passing: how often to evaluate it when no span arrives.
    idle_every: Callable[[Policy], timedelta] | None = None
