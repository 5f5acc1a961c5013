"""The list of alerts, and one alert with its history and runbook."""

from functools import partial

import streamlit as st

from tierwatch.api.alerts import Alert, AlertState, Delivery, Severity
from tierwatch_dashboard.components import filters
from tierwatch_dashboard.components.alert_views import alert_table, show_alert
from tierwatch_dashboard.components.formats import moment
from tierwatch_dashboard.components.layout import section, title
from tierwatch_dashboard.components.lists import export_button, page_in_url, pager
from tierwatch_dashboard.markup import Tone, below, chip, joined, link, row, show, stacked, table
from tierwatch_dashboard.session import FAST, act, api, live, show_failure


def draw() -> None:
    if alert_id := st.query_params.get("alert"):
        title("Alert")
        _show_one(api().alert(alert_id))
        return
    with title("Alerts"):
        state = filters.switch("State", "state", [*AlertState, "all"], AlertState.OPEN)
    wanted = filters.from_url("severity", "rule", "agent", "agent_run_id")
    wanted |= {} if state == "all" else {"state": state}
    with st.container(horizontal=True):
        filters.choose("Severity", "severity", Severity)
        filters.choose("Rule", "rule", api().rules().rules, width=220)
        filters.type_in("Agent", "agent")
        export_button("alerts", api().alerts, **wanted)
    filters.show_link_filters("alerts", ["agent_run_id"])
    _show_list(wanted)
    _show_silences()


@live(FAST)
def _show_list(wanted: dict[str, str]) -> None:
    listed = api().alerts(**wanted, **page_in_url())
    show(alert_table(listed.items, "No alerts match."), pager("alerts", listed))


def _show_silences() -> None:
    if silences := api().silences(state="active").items:
        section("Silences in force")
    for silence in silences:
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            until = joined(["until", moment(silence.expires_at)], " ")
            show(
                link(silence.scope, "alerts", alert=silence.alert_id),
                below(silence.reason, silence.created_by, until),
            )
            st.button(
                "End now",
                key=f"end.{silence.id}",
                disabled=not api().deciders(silence.agent).you,
                on_click=act,
                args=("silences", partial(api().end_silence, silence.id)),
            )
    show_failure("silences")


def _show_one(alert: Alert) -> None:
    timeline = alert.agent_run_id and link("The run's timeline →", "run", run=alert.agent_run_id)
    review = alert.rule == "tier_drift" and link("The monthly review →", "review")
    show(row(link("← All alerts", "alerts"), timeline, review, css="trail"))
    show_alert(alert)
    runbook, history = st.columns([3, 2], gap="large")
    with history:
        _show_history(alert.id)
    with runbook:
        section("What to do now")
        with st.container(key="runbook"):
            st.markdown(api().runbook(alert.rule).markdown)


@live(FAST)
def _show_history(alert_id: str) -> None:
    history = api().alert_history(alert_id)
    section("History")
    steps = (
        (
            moment(step.time),
            stacked(f"{step.action} by {step.actor}", step.disposition, step.note),
        )
        for step in history.actions
    )
    show(table(("When", "What"), steps))
    section("Notifications")
    sent = map(_delivery, history.deliveries)
    show(table(("Receiver", "Delivery"), sent, empty="Nobody was notified."))


def _delivery(delivery: Delivery) -> tuple[object, object]:
    if delivery.state == "pending" and delivery.error:
        retry = joined([f"try {delivery.attempts + 1} at", moment(delivery.due_at)], " ")
        state = chip("failing", "bad"), below(delivery.error, retry)
    else:
        tone: Tone = "good" if delivery.state == "sent" else ""
        state = chip(delivery.state, tone), below(moment(delivery.sent_at or delivery.queued_at))
    return stacked(delivery.receiver, delivery.event), joined(state, "")
