"""The section on data quality: gaps, lost spans, unclassified calls and ledger breaks."""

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
from tierwatch_alerts.review.data import ReviewData, listed, table
from tierwatch_collector.interface import horizon

_DAY = timedelta(days=1)
_QUIET = 7 * _DAY


def section(data: ReviewData, facts: Sequence[MonthFacts], broken: Fault | None) -> Section:
    """`facts` starts with the reviewed month, and continues with the earlier months."""
    month, days, unpriced = data.month, _active_days(facts[1], facts[0]), facts[0].unpriced_models
    quiet, gaps, expired = _quiet_agents(data, days), _gaps(data, days), horizon(data.database)
    losses = data.rows(
        f"""
        SELECT kind, agent, sum(spans) AS spans FROM losses FINAL WHERE {IN_MONTH}
        GROUP BY kind, agent ORDER BY spans DESC, agent
        """
    )

    def lost(kind: str, label: str) -> Figure:
        spans = sum(row["spans"] for row in losses if row["kind"] == kind)
        return Figure(key=f"{kind}_spans", label=label, value=spans, attention=spans > 0)

    figures = [
        data.count("calls", "Calls"),
        listed("quiet_agents", "Agents that went quiet", quiet),
        listed("gaps", "Days with unexpected silence", gaps),
        lost("dropped", "Spans dropped by agents"),
        lost("rejected", "Spans rejected by the collector"),
        data.share("inferred_share", "Unclassified: tier guessed", 0.05, basis=Basis.INFERRED),
        data.share("unknown_share", "Unclassified: nothing known", 0.05, basis=Basis.UNKNOWN),
        listed("unpriced_models", "Models without a price", unpriced),
        listed("ledger_faults", "Breaks in the ledger", [broken] if broken else []),
    ]
    findings = [
        "The month is complete." if month.end <= data.now else "The month is not over yet.",
        "" if data.cells else "No calls are stored for it.",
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


def _whole_days(data: ReviewData) -> list[date]:
    """The days of the month that are over."""
    zone, month = ZoneInfo(data.month.zone), data.month
    first, end = (time.astimezone(zone).date() for time in (month.start, min(month.end, data.now)))
    return [first + n * _DAY for n in range((end - first).days)]


def _quiet_agents(data: ReviewData, active: dict[str, list[date]]) -> list[Row]:
    """Agents that have been quiet for over a week, and over twice as long as ever before."""
    rows = []
    whole = _whole_days(data)
    for agent, days in active.items() if whole else ():
        longest = max((later - earlier for earlier, later in pairwise(days)), default=timedelta())
        if whole[-1] - days[-1] > max(_QUIET, 2 * longest):
            month = data.month if days[-1] >= whole[0] else data.month - 1
            rows.append(Row(cells=[agent, str(days[-1])], filter=month.filter(agent=agent)))
    return rows


def _gaps(data: ReviewData, active: dict[str, list[date]]) -> list[Row]:
    """Days with no calls, on a day of the week that usually has calls."""
    busy, whole = {day for days in active.values() for day in days}, _whole_days(data)
    if not (busy and whole):
        return []
    since = min(busy)
    votes: Counter[int] = Counter()
    for day in (since + n * _DAY for n in range((whole[-1] - since).days + 1)):
        votes[day.weekday()] += 1 if day in busy else -1
    empty = (day for day in whole if day > since and day not in busy and votes[day.weekday()] >= 0)
    return [Row(cells=[str(day), f"{day:%A}"]) for day in empty]
