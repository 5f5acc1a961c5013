"""Tokens and the machines that use them. Only an admin sees this page."""

from datetime import timedelta

import streamlit as st
from markupsafe import Markup

from tierwatch.api.tokens import ListedToken, Machine, NewToken
from tierwatch_dashboard.components.formats import ago, moment
from tierwatch_dashboard.components.layout import section, title
from tierwatch_dashboard.markup import chip, code_block, muted, notice, show, stacked, table, tag
from tierwatch_dashboard.session import FAST, SLOW, act, api, live, show_failure, status

_ROLES = ("agent", "viewer", "auditor", "approver", "admin")
_LIFETIMES = {"In 30 days": 30, "In 90 days": 90, "In a year": 365, "Never": None}


def draw() -> None:
    heading = title("Tokens")
    if status().token_role != "admin":
        show(notice("Only an admin can see and change tokens."))
        return
    with heading:
        with st.popover("New token", type="primary", key="token.creating", on_change="rerun"):
            _creation_form()
        with st.popover("Revoke", key="token.revoking", on_change="rerun"):
            _revocation_form()
    show_failure("token")
    _show_outcome()
    _show_tokens()
    section("Machines")
    _show_machines()


def _creation_form() -> None:
    with st.form("token.create", border=False, clear_on_submit=True):
        st.text_input("Name", key="token.name", max_chars=200)
        st.selectbox("Role", _ROLES, key="token.role")
        st.text_input("Person", key="token.user", help="An agent's calls are recorded as theirs.")
        st.text_input("Agent", key="token.agent", help="For the role agent. By default, the name.")
        st.text_input("Environment", key="token.environment", help="For the role agent.")
        st.selectbox("Expires", _LIFETIMES, index=1, key="token.lifetime")
        st.form_submit_button("Create", type="primary", on_click=act, args=("token", _create))


def _create() -> None:
    form = st.session_state
    form["token.creating"] = False
    days = _LIFETIMES[form["token.lifetime"]]
    fields = ("name", "user", "agent", "environment")
    typed = {field: form[f"token.{field}"].strip() for field in fields}
    expires_at = status().time + timedelta(days=days) if days else None
    created = api().create_token(NewToken(**typed, role=form["token.role"], expires_at=expires_at))
    advice = f"This is the token of {created.name}. Copy it now: it is not shown again."
    form["token.outcome"] = notice(advice, "good") + code_block(created.token)


def _revocation_form() -> None:
    names = {each.id: f"{each.name} · {each.role} · {each.id}" for each in api().tokens().items}
    with st.form("token.revoke", border=False, clear_on_submit=True):
        st.selectbox("Token", names, index=None, format_func=names.__getitem__, key="token.chosen")
        st.form_submit_button("Revoke for good", on_click=act, args=("token", _revoke))


def _revoke() -> None:
    st.session_state["token.revoking"] = False
    if not (token_id := st.session_state["token.chosen"]):
        raise ValueError("Choose the token to revoke.")
    api().revoke_token(token_id)
    st.session_state["token.outcome"] = notice(f"The token {token_id} is revoked.", "good")


def _show_outcome() -> None:
    with st.empty():
        if outcome := st.session_state.pop("token.outcome", None):
            show(outcome)


@live(FAST)
def _show_tokens() -> None:
    headings = ("Token", "Role", "Bound to", "Last used", "Expires", "Created")
    show(table(headings, map(_token, api().tokens().items), empty="There is no named token."))


def _token(token: ListedToken) -> tuple[object, ...]:
    return (
        stacked(tag("b", token.name), token.id),
        token.role,
        stacked(token.user, token.agent, token.environment),
        ago(token.last_used_at) if token.last_used_at else muted("not yet"),
        _expiry(token),
        stacked(moment(token.created_at, "%b %d %Y"), token.created_by),
    )


def _expiry(token: ListedToken) -> Markup:
    if token.expired:
        return chip("expired", "bad")
    return moment(token.expires_at, "%b %d %Y") or muted("never")


@live(SLOW)
def _show_machines() -> None:
    rows = map(_machine, api().machines().items)
    nobody = "No machine has used an agent's token in the last 90 days."
    show(table(("Machine", "State", "Agent", "Person", "Last seen"), rows, empty=nobody))


def _machine(machine: Machine) -> tuple[object, ...]:
    return (
        tag("b", machine.name) if machine.name else muted("unnamed"),
        chip("stopped reporting", "warn") if machine.stopped else chip("reporting", "good"),
        machine.agent,
        machine.user,
        ago(machine.last_seen_at),
    )
