"""How alerts are shown and acted on, wherever they appear."""

from collections.abc import Iterable

import streamlit as st
from markupsafe import Markup

from tierwatch.api.alerts import (
    Acknowledgement,
    Alert,
    AlertState,
    Disposition,
    Resolution,
    Severity,
    SilenceRequest,
)
from tierwatch.plain_text import command_text
from tierwatch_dashboard.components.formats import ago, moment
from tierwatch_dashboard.markup import (
    Tone,
    below,
    chip,
    code_block,
    facts,
    joined,
    link,
    muted,
    row,
    show,
    table,
    tag,
)
from tierwatch_dashboard.session import FAST, act, api, live, show_failure

_EXECUTIONS: dict[str, tuple[str, Tone]] = {
    "executed": ("executed", "bad"),
    "blocked": ("blocked", "good"),
    "unknown": ("unknown: may have run", "warn"),
}
_SILENCES = ("1h", "4h", "24h", "7d")
_TARGETS_SHOWN = 5


def alert_table(alerts: Iterable[Alert], empty: str) -> Markup:
    return table(
        ("Severity", "What happened", "Did it run?", "State", "Calls", "Last seen"),
        (
            (
                _severity(alert),
                link(alert.summary, "alerts", alert=alert.id) + _context(alert),
                _execution(alert),
                _state(alert),
                f"{alert.call_count:,}" if alert.call_count else "",
                ago(alert.last_seen),
            )
            for alert in alerts
        ),
        numbers=("Calls", "Last seen"),
        empty=empty,
    )


def show_alert(alert: Alert, *, in_brief: bool = False) -> None:
    """An alert's card. With `in_brief`, it leaves out what the run's page already shows."""
    with st.container(border=True, key=f"card-{alert.id}"):
        _show_facts(alert.id, in_brief)
        show_failure(alert.id)
        if alert.state not in (AlertState.RESOLVED, AlertState.WITHDRAWN):
            _show_actions(alert)


@live(FAST)
def _show_facts(alert_id: str, in_brief: bool) -> None:
    alert = api().alert(alert_id)
    heading = row(
        _severity(alert),
        _execution(alert),
        _state(alert),
        muted(joined([alert.rule, alert.handled_by and f"{alert.state} by {alert.handled_by}"])),
    )
    if in_brief:
        runbook = link("Details, notifications and runbook →", "alerts", alert=alert.id)
        where = below(alert.environment, alert.repository, alert.user)
        show(heading, tag("div", alert.summary, css="lead brief"), where, below(runbook))
        return
    more = len(alert.targets) - _TARGETS_SHOWN
    details = {
        "Agent": link(alert.agent, "calls", agent=alert.agent),
        "Run": link(alert.agent_run_id, "run", run=alert.agent_run_id),
        "User": alert.user,
        "Environment": alert.environment,
        "Repository": alert.repository,
        "Tool": alert.tool_name,
        "Calls": alert.call_count and f"{alert.call_count:,}",
        "First seen": moment(alert.first_seen),
        "Last seen": joined([moment(alert.last_seen), ago(alert.last_seen)]),
        "Touched": joined([*alert.targets[:_TARGETS_SHOWN], f"{more} more" if more > 0 else ""]),
        "Why": alert.reason,
        "Source": alert.imported and "imported history, which pages nobody",
    }
    lead = tag("div", alert.summary, css="lead")
    show(heading, lead, code_block(command_text(alert.command)), facts(details))


def _show_actions(alert: Alert) -> None:
    def typed(name: str) -> str:
        return str(st.session_state[f"{name}.{alert.id}"] or "")

    def acknowledge() -> None:
        api().acknowledge(alert.id, Acknowledgement())

    def silence() -> None:
        api().silence(alert.id, SilenceRequest(reason=typed("reason"), expiry=typed("expiry")))

    def resolve() -> None:
        if not typed("disposition"):
            raise ValueError("Say what it was, and resolve it again.")
        disposition = Disposition(typed("disposition"))
        api().resolve(alert.id, Resolution(disposition=disposition, note=typed("note")))

    deciders = api().deciders(alert.agent)
    locked = not deciders.you
    # The key changes with the alert's state, so that a form closes after its action succeeds.
    stage = f"{alert.id}.{alert.state}"
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button(
            "Acknowledge",
            key=f"acknowledge.{alert.id}",
            type="primary",
            disabled=locked or alert.state is not AlertState.OPEN,
            on_click=act,
            args=(alert.id, acknowledge),
        )
        with (
            st.popover("Silence", disabled=locked, key=f"silencing.{stage}"),
            st.form(f"silence.{alert.id}", border=False, width=340),
        ):
            show(below(f"Covers {alert.silence_scope}."))
            st.text_input("Reason", key=f"reason.{alert.id}", required=True)
            st.radio("For", _SILENCES, key=f"expiry.{alert.id}", horizontal=True)
            st.form_submit_button("Silence it", on_click=act, args=(alert.id, silence))
        with (
            st.popover("Resolve", disabled=locked, key=f"resolving.{stage}"),
            st.form(f"resolve.{alert.id}", border=False, width=340),
        ):
            st.radio(
                "What was it?",
                [disposition.value for disposition in Disposition],
                index=None,
                format_func=lambda name: name.replace("_", " ").capitalize(),
                key=f"disposition.{alert.id}",
            )
            st.text_input("Note", key=f"note.{alert.id}")
            st.form_submit_button("Resolve it", on_click=act, args=(alert.id, resolve))
    if locked:
        show(below(f"To act, sign in as {deciders.who}."))


def _severity(alert: Alert) -> Markup:
    return chip(alert.severity, "bad" if alert.severity is Severity.CRITICAL else "warn")


def _execution(alert: Alert) -> Markup:
    return chip(*_EXECUTIONS[alert.execution]) if alert.execution else Markup()


def _state(alert: Alert) -> Markup:
    label = f"{alert.state}: {alert.disposition}" if alert.disposition else alert.state
    return chip(label.replace("_", " "), "info" if alert.state is AlertState.OPEN else "")


def _context(alert: Alert) -> Markup:
    source = "history" if alert.imported else ""
    return below(alert.rule, alert.environment, alert.repository, alert.user, source)
