"""Whether the month's numbers can be trusted."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from tierwatch.api.reviews import Figure, Row, Section
from tierwatch.api.trail import Fault
from tierwatch.vocabulary import Basis
from tierwatch_alerts.drift.facts import MonthFacts
from tierwatch_alerts.drift.months import IN_MONTH
from tierwatch_alerts.drift.novelty import reads_expired
from tierwatch_alerts.review.sheet import Sheet, listed, table
from tierwatch_collector.audit.retention import horizon

_DAY = timedelta(days=1)
_QUIET = 7 * _DAY


def trust(sheet: Sheet, facts: Sequence[MonthFacts], broken: Fault | None) -> Section:
    """`facts` has the month's own, then those before it."""
    month, days, unpriced = sheet.month, _active_days(facts[1], facts[0]), facts[0].unpriced_models
    quiet, gaps, expired = _quiet_agents(sheet, days), _gaps(sheet, days), horizon(sheet.database)
    losses = sheet.rows(
        f"""
        SELECT kind, agent, sum(spans) AS spans FROM losses FINAL WHERE {IN_MONTH}
        GROUP BY kind, agent ORDER BY spans DESC, agent
        """
    )

    def lost(kind: str, label: str) -> Figure:
        spans = sum(row["spans"] for row in losses if row["kind"] == kind)
        return Figure(key=f"{kind}_spans", label=label, value=spans, attention=spans > 0)

    figures = [
        sheet.count("calls", "Calls"),
        listed("quiet_agents", "Agents that went quiet", quiet),
        listed("gaps", "Days with unexpected silence", gaps),
        lost("dropped", "Spans dropped by agents"),
        lost("rejected", "Spans rejected by the collector"),
        sheet.share("inferred_share", "Unclassified: tier guessed", 0.05, basis=Basis.INFERRED),
        sheet.share("unknown_share", "Unclassified: nothing known", 0.05, basis=Basis.UNKNOWN),
        listed("unpriced_models", "Models without a price", unpriced),
        Figure(
            key="ledger_faults",
            label="Breaks in the ledger",
            value=bool(broken),
            attention=bool(broken),
        ),
    ]
    findings = [
        "The month is complete." if month.end <= sheet.now else "The month is not over yet.",
        "" if sheet.tallies[0] else "No calls are stored for it.",
        f"Calls that arrived before {expired.before:%Y-%m-%d} have expired."
        if expired and reads_expired(month, expired)
        else "",
        f"The ledger is broken: {broken.message}." if broken else "The ledger's hash chain holds.",
    ]
    return Section(
        key="trust",
        title="Can these numbers be trusted?",
        finding=" ".join(filter(None, findings)),
        consider="Whatever is marked here makes the figures below too low, or less certain.",
        figures=figures,
        tables=[
            *table("quiet_agents", "Agents that went quiet", ["Agent", "Last call"], quiet),
            *table("gaps", "Days without a call from any agent", ["Day", "Weekday"], gaps),
            *table("losses", "Lost spans", ["How", "Agent", "Spans"], _as_rows(losses)),
            *table("unpriced", "Models without a price", ["Model", "Tokens"], _as_rows(unpriced)),
        ],
    )


def _as_rows(rows: list[dict[str, str | int]]) -> list[Row]:
    return [Row(cells=[value or "(unnamed)" for value in row.values()]) for row in rows]


def _active_days(*months: MonthFacts) -> dict[str, list[date]]:
    days: dict[str, list[date]] = defaultdict(list)
    for facts in months:
        for agent, own in facts.active_days.items():
            days[agent] += own
    return dict(sorted(days.items()))


def _whole_days(sheet: Sheet) -> list[date]:
    """Those of the month that are over."""
    zone, month = ZoneInfo(sheet.month.zone), sheet.month
    first, end = (time.astimezone(zone).date() for time in (month.start, min(month.end, sheet.now)))
    return [first + n * _DAY for n in range((end - first).days)]


def _quiet_agents(sheet: Sheet, active: dict[str, list[date]]) -> list[Row]:
    """Silent for over a week at the end, and for over twice as long as ever before."""
    rows = []
    whole = _whole_days(sheet)
    for agent, days in active.items() if whole else ():
        longest = max((later - earlier for earlier, later in pairwise(days)), default=timedelta())
        if whole[-1] - days[-1] > max(_QUIET, 2 * longest):
            month = sheet.month if days[-1] >= whole[0] else sheet.month - 1
            rows.append(Row(cells=[agent, str(days[-1])], filter=month.filter(agent=agent)))
    return rows


def _gaps(sheet: Sheet, active: dict[str, list[date]]) -> list[Row]:
    """Empty days, on a day of the week that has had calls more often than not."""
    busy, whole = {day for days in active.values() for day in days}, _whole_days(sheet)
    if not (busy and whole):
        return []
    since = min(busy)
    votes: Counter[int] = Counter()
    for day in (since + n * _DAY for n in range((whole[-1] - since).days + 1)):
        votes[day.weekday()] += 1 if day in busy else -1
    empty = (day for day in whole if day > since and day not in busy and votes[day.weekday()] >= 0)
    return [Row(cells=[str(day), f"{day:%A}"]) for day in empty]
