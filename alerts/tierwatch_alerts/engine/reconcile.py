"""Makes the stored alerts agree with what a sweep found. Doing it twice changes nothing."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from datetime import datetime
from functools import lru_cache, partial
from operator import eq
from typing import Any, NamedTuple, Self

from tierwatch.api.alerts import Alert, AlertState, Facts, Severity
from tierwatch.digests import digest
from tierwatch_alerts.engine.rule import Finding, RuleResult
from tierwatch_collector.common.clock import EPOCH

MAX_TARGETS = 100
_MAX_TRACES = 20
_TOLD = (*Facts.model_fields, "key")
# Begins the mark of one of a finding's `places`.
_PLACE = "@"


class StoredAlert(Alert):
    """A row of `alert_revisions`."""

    family: str
    key: str
    earlier_count: int = 0
    earlier_until: datetime = EPOCH
    earlier_marks: list[str] = []
    marks: list[str] = []
    trace_ids: list[str] = []
    actions: int = 0
    notice: int = 1
    news: str = "opened"
    sure_at: datetime = EPOCH

    def with_news(self, news: str) -> Self:
        """Open, and to be told again."""
        reopened = {"state": AlertState.OPEN, "handled_by": "", "silence_id": ""}
        return self.model_copy(update=reopened | {"notice": self.notice + 1, "news": news})


class _Earlier(NamedTuple):
    """The part of a key's calls that resolved alerts account for."""

    calls: int = 0
    until: datetime = EPOCH
    marks: Sequence[str] = ()

    def leaves(self, findings: Sequence[Finding]) -> list[Finding]:
        # A late span can be a new occurrence though it is older than the resolved ones.
        known = set(self.marks)
        fresh = [f for f in findings if f.last_seen > self.until or not within(_marks(f), known)]
        return fresh or list(findings)


def reconcile(
    sweep: RuleResult, stored: Iterable[StoredAlert], now: datetime
) -> Iterator[StoredAlert]:
    """Yields the new and changed alerts. `stored` is what the sweep examined, oldest first."""
    latest = {alert.key: alert for alert in stored if alert.state is not AlertState.WITHDRAWN}
    found: dict[str, list[Finding]] = defaultdict(list)
    for finding in sweep.findings:
        if finding.key not in latest and _belongs_to(latest.get(finding.former_key), finding):
            finding = finding.model_copy(update={"key": finding.former_key})
        found[finding.key].append(finding)
    unfounded = {
        key: alert for key, alert in latest.items() if key not in found and sweep.withdraws
    }
    left_behind: dict[str, list[str]] = defaultdict(list)
    for key, each in unfounded.items():
        for trace in each.trace_ids:
            left_behind[trace].append(key)

    for key, findings in found.items():
        alert = latest.get(key)
        if alert is None:
            # An agent or run that is learnt late moves the alert, and opens no second one.
            traces = (trace for finding in findings for trace in finding.trace_ids)
            moved = [unfounded[k] for trace in traces for k in left_behind[trace] if k in unfounded]
            if moved:
                alert = unfounded.pop(max(moved, key=partial(_agreement, findings[0])).key)
        if (revised := _revised(alert, sweep.family, findings, now)) != alert:
            yield revised

    for alert in unfounded.values():
        if alert.state is not AlertState.RESOLVED:
            yield alert.model_copy(update={"state": AlertState.WITHDRAWN})


def within(marks: Set[str], known: Set[str]) -> bool:
    """Whether `marks` holds nothing new. Release 0.1.0 stored no marks for places."""
    if not (new := marks - known):
        return True
    has_places = any(mark.startswith(_PLACE) for mark in known)
    return not has_places and all(mark.startswith(_PLACE) for mark in new)


def _place(facts: Facts) -> tuple[str, str, str]:
    return facts.environment, facts.repository, facts.user


def _belongs_to(old: StoredAlert | None, finding: Finding) -> bool:
    """An alert of release 0.1.0 keeps the calls that it had, and gains only those of its place."""
    if old is None:
        return False
    known = {*old.marks, *old.earlier_marks}
    had_it = finding.last_seen <= old.last_seen and _marks(finding) <= known
    return _place(old) == _place(finding) or (had_it and not finding.repository)


def _agreement(finding: Finding, alert: StoredAlert) -> int:
    """One trace can have several alerts, and each should move with its own calls."""
    same_place = sum(map(eq, _place(finding), _place(alert)))
    return same_place + (finding.tool_name == alert.tool_name)


def _revised(
    alert: StoredAlert | None, family: str, findings: list[Finding], now: datetime
) -> StoredAlert:
    if alert is None:
        return _opened(family, findings, now, _Earlier())
    earlier = _Earlier(alert.earlier_count, alert.earlier_until, alert.earlier_marks)
    facts = _fold(findings, earlier)
    news = _news(alert, facts, earlier.leaves(findings))
    if alert.state is AlertState.RESOLVED:
        more = facts["call_count"] > alert.call_count or facts["last_seen"] > alert.last_seen
        if not (news or (more and findings[0].recurs)):
            return alert if alert.key == facts["key"] else alert.model_copy(update=facts)
        counted = alert.earlier_count + alert.call_count if findings[0].recurs else 0
        marks = sorted({*alert.earlier_marks, *alert.marks})
        until = max(alert.earlier_until, alert.last_seen)
        return _opened(family, findings, now, _Earlier(counted, until, marks))
    facts["marks"] = sorted({*alert.marks, *facts["marks"]})
    revised = alert.model_copy(update=facts)
    return revised.with_news(news) if news else revised


def _news(alert: StoredAlert, facts: dict[str, Any], findings: list[Finding]) -> str:
    """What a person has seen must not hide something worse, or something else."""
    live = [finding for finding in findings if not finding.imported]
    if alert.imported and live:
        return "opened"
    seen = set(alert.marks)
    if all(within(_marks(finding), seen) for finding in live):
        return ""
    graver = alert.severity is Severity.WARNING and facts["severity"] is Severity.CRITICAL
    return "escalated" if graver else "new target"


def _opened(family: str, findings: list[Finding], now: datetime, earlier: _Earlier) -> StoredAlert:
    return StoredAlert(
        **_fold(findings, earlier),
        id=f"alt_{secrets.token_hex(10)}",
        family=family,
        state=AlertState.OPEN,
        opened_at=now,
        updated_at=now,
        earlier_count=earlier.calls,
        earlier_until=earlier.until,
        earlier_marks=list(earlier.marks),
    )


def _fold(findings: Sequence[Finding], earlier: _Earlier) -> dict[str, Any]:
    """One alert's facts, told by its gravest and latest finding."""
    fresh = earlier.leaves(findings)
    by_time = sorted(fresh, key=lambda finding: (finding.last_seen, finding.targets), reverse=True)
    targets = dict.fromkeys(target for finding in by_time for target in finding.targets)
    total = sum(finding.call_count for finding in findings)
    gravest = max(fresh, key=_gravity)
    as_grave = (
        f for f in fresh if (f.imported, f.severity) == (gravest.imported, gravest.severity)
    )
    return {name: getattr(gravest, name) for name in _TOLD} | {
        "sure_at": min(finding.sure_at for finding in as_grave),
        "call_count": max(total - earlier.calls, min(total, 1)),
        "first_seen": min(finding.first_seen for finding in fresh),
        "last_seen": by_time[0].last_seen,
        "targets": list(targets)[:MAX_TARGETS],
        "marks": sorted({mark for finding in fresh for mark in _marks(finding)}),
        "trace_ids": sorted({t for finding in fresh for t in finding.trace_ids})[:_MAX_TRACES],
    }


def _marks(finding: Finding) -> set[str]:
    """Having no target is a target of its own, and a severity includes the one below."""
    severities = {Severity.WARNING, finding.severity}
    targets = finding.targets or [""]
    marks = {_mark(target, severity) for target in targets for severity in severities}
    return marks | {_PLACE + digest(place)[:16] for place in finding.places}


@lru_cache(maxsize=4096)
def _mark(target: str, severity: Severity) -> str:
    return digest([target, severity])[:16]


def _gravity(finding: Finding) -> tuple[bool, bool, bool, datetime, str]:
    critical, ran = finding.severity is Severity.CRITICAL, finding.execution != "blocked"
    return not finding.imported, critical, ran, finding.last_seen, finding.summary
