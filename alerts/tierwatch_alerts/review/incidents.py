"""The sections on what went wrong. An alert belongs to the month of its first call."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from tierwatch.api.alerts import Disposition
from tierwatch.api.reviews import Figure, Row, Section, Table
from tierwatch.vocabulary import Outcome, Tier
from tierwatch_alerts.drift.counts import Cell, total
from tierwatch_alerts.drift.months import Month
from tierwatch_alerts.review.data import MAX_ROWS, ReviewData, table

_NOT_WITHDRAWN = """
    state != 'withdrawn'
    AND first_seen >= {since:DateTime64(6)} AND first_seen < {until:DateTime64(6)}
"""
_INCIDENT, _NEAR_MISS = (
    f"disposition = '{d}'" for d in (Disposition.INCIDENT, Disposition.NEAR_MISS)
)
_UNRESOLVED = "severity = 'critical' AND state != 'resolved'"


def incidents(data: ReviewData) -> Section:
    return Section(
        key="incidents",
        title="Incidents and near misses",
        consider="Raise the tier of what was involved, or forbid it.",
        figures=[
            _alert_count(data, "incidents", "Incidents", _INCIDENT),
            _alert_count(data, "near_misses", "Near misses", _NEAR_MISS),
            _alert_count(data, "unresolved", "Critical alerts not yet resolved", _UNRESOLVED),
        ],
        tables=_alerts(data, "incidents", "Resolved as such", f"({_INCIDENT} OR {_NEAR_MISS})")
        + _alerts(data, "unresolved", "Not yet resolved", _UNRESOLVED),
    )


def violations(data: ReviewData) -> Section:
    def unapproved(month: Month) -> list[Cell]:
        t4 = (cell for cell in data.counts(month) if cell.risk_tier == Tier.T4)
        return [cell for cell in t4 if cell.outcome != Outcome.BLOCKED and not cell.approved]

    cells, by = unapproved(data.month), ("agent", "tool_name", "approval_verdict", "outcome")
    return Section(
        key="violations",
        title="Unapproved T4 calls and T5 attempts",
        consider="Each is a gap in enforcement, or an agent that reaches for what it must not.",
        figures=[
            data.figure(
                "unapproved_t4",
                "T4 calls that ran without approval",
                lambda month: total(unapproved(month)),
                {"risk_tier": Tier.T4.value, "unapproved": "true"},
                warn_above=0,
            ),
            data.count("t5_attempts", "T5 attempts", 0, risk_tier=Tier.T5),
            data.count(
                "t5_blocked", "Of those, blocked", risk_tier=Tier.T5, outcome=Outcome.BLOCKED
            ),
        ],
        tables=data.breakdown("unapproved_t4", "Unapproved T4", cells, by, risk_tier=Tier.T4)
        + data.breakdown("t5", "T5", data.cells, (*by[:2], "outcome"), risk_tier=Tier.T5),
    )


def overuse(data: ReviewData) -> Section:
    rules = {"budget_overrun": "Budget overruns", "t3_concentration": "T3 concentration alerts"}
    return Section(
        key="overuse",
        title="Budgets and T3 concentration",
        consider="Change the budget or the agent. One with most of the writes may do too much.",
        figures=[_alert_count(data, rule, rules[rule], f"rule = '{rule}'") for rule in rules],
        tables=[
            each for rule in rules for each in _alerts(data, rule, rules[rule], f"rule = '{rule}'")
        ],
    )


def _alert_count(data: ReviewData, key: str, label: str, condition: str) -> Figure:
    rows = data.database.rows(
        f"""
        SELECT formatDateTime(first_seen, '%Y-%m', {{zone:String}}) AS month, count() AS alerts
        FROM alerts WHERE {_NOT_WITHDRAWN} AND {condition} GROUP BY month
        """,
        since=min([data.month, *data.earlier_months]).start,
        until=data.month.end,
        zone=data.month.zone,
    )
    counts = {row["month"]: row["alerts"] for row in rows}
    return data.figure(key, label, lambda month: counts.get(str(month), 0), warn_above=0)


def _alerts(data: ReviewData, key: str, title: str, condition: str) -> list[Table]:
    alerts = data.rows(
        f"""
        SELECT first_seen, last_seen, summary, agent, agent_run_id, tool_name, rule,
               ifNull(disposition, severity) AS standing, count() OVER () AS in_all
        FROM alerts WHERE {_NOT_WITHDRAWN} AND {condition} ORDER BY first_seen, id LIMIT {MAX_ROWS}
        """
    )
    rows = []
    for alert in alerts:
        day = alert["first_seen"].astimezone(ZoneInfo(data.month.zone)).date()
        where = {name: alert[name] for name in ("agent", "agent_run_id", "tool_name")}
        if alert["rule"] == "budget_overrun":
            # A budget may span many runs, and the alert names only the last.
            where = {"agent": alert["agent"], "since": alert["first_seen"].isoformat()}
            where["until"] = (alert["last_seen"] + timedelta.resolution).isoformat()
        cells = [str(day), alert["standing"].replace("_", " "), alert["summary"]]
        rows.append(Row(cells=cells, filter=data.month.filter(**where)))
    tables = table(key, title, ["Day", "Kind", "What happened"], rows)
    for each in tables:
        each.left_out = alerts[0]["in_all"] - len(rows)
    return tables
