"""Compares a rule's findings with the stored alerts. Doing it twice changes nothing.

Findings with one key share an alert, which keeps a fingerprint of each target and severity that it
has had. For example, an agent publishes packages without approval:

  It publishes `site`.            An alert opens, and a person acknowledges it.
  It publishes `site` again.      The count rises. No fingerprint is new, so nobody is notified.
  It publishes `docs`.            A fingerprint is new, so the alert reopens and notifies.
  The alert is resolved.          The next call opens a new alert, which counts from one.
  A late span disproves a call.   An unresolved alert that has no finding left is withdrawn.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from datetime import datetime
from functools import lru_cache, partial
from operator import eq
from typing import Any, NamedTuple, Self

from pydantic import ConfigDict

from tierwatch.api.alerts import Alert, AlertState, Facts, Severity
from tierwatch.digests import digest
from tierwatch_alerts.engine.rule import Finding, RuleResult
from tierwatch_collector.common.clock import EPOCH

MAX_TARGETS = 100
_MAX_TRACES = 20
_COPIED_FIELDS = (*Facts.model_fields, "key")
# The prefix of a fingerprint that stands for one of a finding's `places`.
_PLACE = "@"
# These fields have other names in the tables and in the ledger.
_STORED_AS = {
    "fingerprints": "marks",
    "earlier_fingerprints": "earlier_marks",
    "notify_after": "sure_at",
    "group_key": "likeness",
}
STORED_NAMES = ConfigDict(
    alias_generator=lambda name: _STORED_AS.get(name, name),
    validate_by_name=True,
    serialize_by_alias=True,
)


class StoredAlert(Alert):
    """A row of `alert_revisions`."""

    model_config = STORED_NAMES

    family: str
    key: str
    # The `earlier_` fields describe the key's calls that belong to alerts already resolved.
    earlier_count: int = 0
    earlier_until: datetime = EPOCH
    earlier_fingerprints: list[str] = []
    fingerprints: list[str] = []
    trace_ids: list[str] = []
    # How many actions by people this row reflects.
    actions: int = 0
    # `notice` rises each time that receivers must be notified, and `news` says why.
    notice: int = 1
    news: str = "opened"
    notify_after: datetime = EPOCH

    def with_news(self, news: str) -> Self:
        """A copy that is open, and of which receivers will be notified again."""
        reopened = {"state": AlertState.OPEN, "handled_by": "", "silence_id": ""}
        return self.model_copy(update=reopened | {"notice": self.notice + 1, "news": news})


class _Earlier(NamedTuple):
    """The calls of one key that belong to resolved alerts."""

    calls: int = 0
    until: datetime = EPOCH
    fingerprints: Sequence[str] = ()

    def excluded_from(self, findings: Sequence[Finding]) -> list[Finding]:
        # A late span can be a new occurrence, even if it is older than the resolved calls.
        known = set(self.fingerprints)
        fresh = [
            f for f in findings if f.last_seen > self.until or not within(_fingerprints(f), known)
        ]
        return fresh or list(findings)


def reconcile(
    result: RuleResult, stored: Iterable[StoredAlert], now: datetime
) -> Iterator[StoredAlert]:
    """Yields the new and changed alerts. `stored` has the examined alerts, oldest first."""
    latest = {alert.key: alert for alert in stored if alert.state is not AlertState.WITHDRAWN}
    found: dict[str, list[Finding]] = defaultdict(list)
    for finding in result.findings:
        if finding.key not in latest and _belongs_to(latest.get(finding.former_key), finding):
            finding = finding.model_copy(update={"key": finding.former_key})
        found[finding.key].append(finding)
    disproved = {
        key: alert for key, alert in latest.items() if key not in found and result.withdraws
    }
    keys_by_trace: dict[str, list[str]] = defaultdict(list)
    for key, each in disproved.items():
        for trace in each.trace_ids:
            keys_by_trace[trace].append(key)

    for key, findings in found.items():
        alert = latest.get(key)
        if alert is None:
            # A late span can reveal the calls' agent or run. Their alert then moves to the new key.
            traces = (trace for finding in findings for trace in finding.trace_ids)
            moved = [disproved[k] for t in traces for k in keys_by_trace[t] if k in disproved]
            if moved:
                alert = disproved.pop(max(moved, key=partial(_agreement, findings[0])).key)
        if (revised := _revised(alert, result.family, findings, now)) != alert:
            yield revised

    for alert in disproved.values():
        if alert.state is not AlertState.RESOLVED:
            yield alert.model_copy(update={"state": AlertState.WITHDRAWN})


def within(fingerprints: Set[str], known: Set[str]) -> bool:
    """Whether all `fingerprints` are known. Release 0.1.0 stored none for places."""
    if not (new := fingerprints - known):
        return True
    has_places = any(fingerprint.startswith(_PLACE) for fingerprint in known)
    return not has_places and all(fingerprint.startswith(_PLACE) for fingerprint in new)


def _place(facts: Facts) -> tuple[str, str, str]:
    return facts.environment, facts.repository, facts.user


def _belongs_to(old: StoredAlert | None, finding: Finding) -> bool:
    """An alert from release 0.1.0 keeps its calls, and gains only calls of the same place."""
    if old is None:
        return False
    known = {*old.fingerprints, *old.earlier_fingerprints}
    had_it = finding.last_seen <= old.last_seen and _fingerprints(finding) <= known
    return _place(old) == _place(finding) or (had_it and not finding.repository)


def _agreement(finding: Finding, alert: StoredAlert) -> int:
    """Scores a match. One trace can have several alerts, and each moves with its own calls."""
    same_place = sum(map(eq, _place(finding), _place(alert)))
    return same_place + (finding.tool_name == alert.tool_name)


def _revised(
    alert: StoredAlert | None, family: str, findings: list[Finding], now: datetime
) -> StoredAlert:
    if alert is None:
        return _opened(family, findings, now, _Earlier())
    earlier = _Earlier(alert.earlier_count, alert.earlier_until, alert.earlier_fingerprints)
    facts = _merge(findings, earlier)
    news = _news(alert, facts, earlier.excluded_from(findings))
    if alert.state is AlertState.RESOLVED:
        more = facts["call_count"] > alert.call_count or facts["last_seen"] > alert.last_seen
        if not (news or (more and findings[0].recurs)):
            return alert if alert.key == facts["key"] else alert.model_copy(update=facts)
        counted = alert.earlier_count + alert.call_count if findings[0].recurs else 0
        fingerprints = sorted({*alert.earlier_fingerprints, *alert.fingerprints})
        until = max(alert.earlier_until, alert.last_seen)
        return _opened(family, findings, now, _Earlier(counted, until, fingerprints))
    facts["fingerprints"] = sorted({*alert.fingerprints, *facts["fingerprints"]})
    revised = alert.model_copy(update=facts)
    return revised.with_news(news) if news else revised


def _news(alert: StoredAlert, facts: dict[str, Any], findings: list[Finding]) -> str:
    """The reason to notify again, or ''. An alert that was seen must not hide something new."""
    live = [finding for finding in findings if not finding.imported]
    if alert.imported and live:
        return "opened"
    seen = set(alert.fingerprints)
    if all(within(_fingerprints(finding), seen) for finding in live):
        return ""
    escalated = alert.severity is Severity.WARNING and facts["severity"] is Severity.CRITICAL
    return "escalated" if escalated else "new target"


def _opened(family: str, findings: list[Finding], now: datetime, earlier: _Earlier) -> StoredAlert:
    return StoredAlert(
        **_merge(findings, earlier),
        id=f"alt_{secrets.token_hex(10)}",
        family=family,
        state=AlertState.OPEN,
        opened_at=now,
        updated_at=now,
        earlier_count=earlier.calls,
        earlier_until=earlier.until,
        earlier_fingerprints=list(earlier.fingerprints),
    )


def _merge(findings: Sequence[Finding], earlier: _Earlier) -> dict[str, Any]:
    """Merges findings into one alert's fields. The most serious finding supplies the text."""
    fresh = earlier.excluded_from(findings)
    by_time = sorted(fresh, key=lambda finding: (finding.last_seen, finding.targets), reverse=True)
    targets = dict.fromkeys(target for finding in by_time for target in finding.targets)
    total = sum(finding.call_count for finding in findings)
    worst = max(fresh, key=_seriousness)
    as_serious = (f for f in fresh if (f.imported, f.severity) == (worst.imported, worst.severity))
    return {name: getattr(worst, name) for name in _COPIED_FIELDS} | {
        "notify_after": min(finding.notify_after for finding in as_serious),
        "call_count": max(total - earlier.calls, min(total, 1)),
        "first_seen": min(finding.first_seen for finding in fresh),
        "last_seen": by_time[0].last_seen,
        "targets": list(targets)[:MAX_TARGETS],
        "fingerprints": sorted({each for finding in fresh for each in _fingerprints(finding)}),
        "trace_ids": sorted({t for finding in fresh for t in finding.trace_ids})[:_MAX_TRACES],
    }


def _fingerprints(finding: Finding) -> set[str]:
    """An empty target has a fingerprint too. A critical finding also has those of a warning."""
    severities = {Severity.WARNING, finding.severity}
    targets = finding.targets or [""]
    fingerprints = {_fingerprint(target, severity) for target in targets for severity in severities}
    return fingerprints | {_PLACE + digest(place)[:16] for place in finding.places}


@lru_cache(maxsize=4096)
def _fingerprint(target: str, severity: Severity) -> str:
    return digest([target, severity])[:16]


def _seriousness(finding: Finding) -> tuple[bool, bool, bool, datetime, str]:
    critical, ran = finding.severity is Severity.CRITICAL, finding.execution != "blocked"
    return not finding.imported, critical, ran, finding.last_seen, finding.summary
