"""One run: its agents and users, its alerts, and each step in order."""

from datetime import timedelta

import streamlit as st

from tierwatch.api.activity import Timeline, Usage
from tierwatch.api.alerts import AlertState, Severity
from tierwatch.api.calls import RecordedCall
from tierwatch.vocabulary import Outcome
from tierwatch_dashboard.components import filters
from tierwatch_dashboard.components.alert_views import show_alert
from tierwatch_dashboard.components.call_views import approval_of, outcome_of, what_was_called
from tierwatch_dashboard.components.formats import ago, compact, dollars, duration_text, moment
from tierwatch_dashboard.components.layout import section, title
from tierwatch_dashboard.components.lists import export_button, page_in_url, pager
from tierwatch_dashboard.markup import (
    Tone,
    bar,
    below,
    chip,
    joined,
    link,
    muted,
    row,
    show,
    table,
    tag,
    tier_chip,
    tile,
    tiles,
    url,
)
from tierwatch_dashboard.session import FAST, api, live

_STATES: dict[str, tuple[str, Tone]] = {
    "started": ("has not ended", "warn"),
    "ok": ("ended", ""),
    "error": ("ended with an error", "bad"),
}
_ALERTS_SHOWN = 6
_CALLS_SEARCHED = 200


def draw() -> None:
    with title("Run timeline"):
        filters.type_in("Run id", "run", width=320)
    if not (run := st.query_params.get("run")):
        _show_latest_runs()
        return
    _show_heading(run)
    _show_alerts(run)
    with section("Steps"):
        export_button("run", api().timeline, agent_run_id=run)
    _show_steps(run)


@live(FAST)
def _show_latest_runs() -> None:
    latest: dict[str, RecordedCall] = {}
    listed = api().calls(limit=_CALLS_SEARCHED)
    for call in listed.items:
        latest.setdefault(call.agent_run_id, call)
    rows = (
        (
            link(run, "run", run=run),
            call.agent,
            call.user,
            call.environment,
            call.repository,
            ago(call.time),
        )
        for run, call in latest.items()
    )
    headings = ("Latest runs", "Agent", "User", "Environment", "Repository", "Last call")
    older = link("Find an older run by one of its calls →", "calls")
    show(
        table(headings, rows, numbers=("Last call",), empty="No run has been recorded yet."),
        below(f"The runs of the latest {_CALLS_SEARCHED} calls", older)
        if listed.next_cursor
        else "",
    )


@live(FAST)
def _show_heading(run: str) -> None:
    timeline, summary = api().timeline(agent_run_id=run, limit=1), api().summary(agent_run_id=run)
    highest = max((tier for tier, calls in summary.by_tier.items() if calls), default=None)
    tokens = f"{summary.input_tokens:,} in, {summary.output_tokens:,} out"
    outcomes = summary.by_outcome
    show(
        row(
            tag("b", joined(timeline.agents, ", ")),
            timeline.users and joined([muted("for"), ", ".join(timeline.users)], " "),
            timeline.environments and joined([muted("in"), ", ".join(timeline.environments)], " "),
            timeline.repositories and joined([muted("on"), ", ".join(timeline.repositories)], " "),
            highest and joined([muted("reached"), tier_chip(highest)], " "),
            timeline.state in _STATES and chip(*_STATES[timeline.state]),
            css="heading",
        ),
        tiles(
            tile("Last heard from", ago(timeline.last_seen), moment(timeline.last_seen)),
            tile(
                "Lasted",
                duration_text(timeline.last_seen - timeline.first_seen),
                joined(["from", moment(timeline.first_seen)], " "),
            ),
            tile(
                "Calls",
                f"{summary.calls:,}",
                f"{outcomes[Outcome.BLOCKED]:,} blocked, {outcomes[Outcome.ERROR]:,} failed",
                href=url("calls", agent_run_id=run),
            ),
            tile("Tokens", compact(summary.input_tokens + summary.output_tokens), tokens),
            tile(
                "Model cost",
                dollars(summary.cost, bool(summary.unpriced_models)),
                ", ".join(summary.unpriced_models),
            ),
        ),
    )


def _show_alerts(run: str) -> None:
    alerts = [a for a in api().alerts(agent_run_id=run).items if a.state != AlertState.WITHDRAWN]
    alerts.sort(key=lambda alert: alert.severity is not Severity.CRITICAL)
    shown = alerts[:_ALERTS_SHOWN]
    for first in range(0, len(shown), 3):
        line = shown[first : first + 3]
        for column, alert in zip(st.columns(len(line)), line, strict=True):
            with column:
                show_alert(alert, in_brief=True)
    _offer_more_alerts(run, {alert.id for alert in shown})


@live(FAST)
def _offer_more_alerts(run: str, shown: set[str]) -> None:
    """Links to newer alerts. Drawing a new card would move the forms of the other cards."""
    alerts = api().alerts(agent_run_id=run).items
    if any(alert.id not in shown and alert.state != AlertState.WITHDRAWN for alert in alerts):
        show(link("This run has more alerts →", "alerts", agent_run_id=run, state="all"))


@live(FAST)
def _show_steps(run: str) -> None:
    timeline = api().timeline(agent_run_id=run, **page_in_url() | {"limit": 200})
    headings = ("Time", "Tier", "Step", "Approval", "Outcome", "When in the run", "Took")
    rows = (_step(event, timeline) for event in timeline.items)
    show(table(headings, rows, numbers=("Took",), empty="No calls yet."), pager("run", timeline))


def _step(event: RecordedCall | Usage, timeline: Timeline) -> tuple[object, ...]:
    whole = max(timeline.last_seen - timeline.first_seen, timedelta.resolution)
    start, time = (event.time - timeline.first_seen) / whole, moment(event.time, "%H:%M:%S")
    if isinstance(event, Usage):
        tokens = f"{event.input_tokens:,} tokens in, {event.output_tokens:,} out"
        answer = below(event.model or "a model", tokens, dollars(event.cost))
        return time, "", answer, "", "", bar(0, "", start), ""
    took = event.ended_at - event.time
    return (
        time,
        tier_chip(event.risk_tier),
        what_was_called(event),
        approval_of(event),
        outcome_of(event),
        bar(took / whole, event.risk_tier, start),
        duration_text(took),
    )
