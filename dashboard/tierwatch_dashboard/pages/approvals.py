"""The inbox of requests, and answering one."""

from typing import get_args

import streamlit as st
from markupsafe import Markup

from tierwatch.api.approvals import (
    FIELD_LABELS,
    NO_REASON,
    Approval,
    ApprovalState,
    Consent,
    Rejection,
)
from tierwatch.plain_text import argument_fields
from tierwatch_dashboard.components import filters
from tierwatch_dashboard.components.call_views import preview
from tierwatch_dashboard.components.formats import ago, moment
from tierwatch_dashboard.components.layout import section, title
from tierwatch_dashboard.components.lists import export_button, page_in_url, pager
from tierwatch_dashboard.markup import (
    Tone,
    below,
    chip,
    code_block,
    facts,
    joined,
    link,
    muted,
    notice,
    row,
    show,
    stacked,
    table,
    tag,
    tier_chip,
)
from tierwatch_dashboard.session import FAST, act, api, live, show_failure

_TONES: dict[str, Tone] = {"pending": "info", "approved": "good", "used": "good", "rejected": "bad"}


def draw() -> None:
    if approval_id := st.query_params.get("approval"):
        title("Approval")
        show(link("← The inbox", "approvals"))
        _show_request(api().approval(approval_id))
        return
    with title("Approvals"):
        state = filters.switch("State", "state", [*get_args(ApprovalState), "all"], "pending")
        wanted = filters.from_url("agent", "agent_run_id")
        wanted |= {} if state == "all" else {"state": state}
        # A saved file outlives the request, so the export has only redacted arguments.
        export_button("approvals", api().approvals, **wanted, redacted="true")
    filters.show_link_filters("approvals", ["agent", "agent_run_id"])
    _show_list(wanted)


@live(FAST)
def _show_list(wanted: dict[str, str]) -> None:
    listed = api().approvals(**wanted, **page_in_url(), redacted="true")
    is_inbox = wanted.get("state") == "pending"
    empty = "Nobody is waiting for an approval." if is_inbox else "No requests match."
    show(_table(listed.items, empty), pager("approvals", listed))
    if is_inbox:
        latest = api().approvals(**wanted | {"state": None}, limit=20, redacted="true").items
        if answered := [approval for approval in latest if approval.state != "pending"]:
            section("Lately closed")
            show(_table(answered[:5], ""))


def _table(approvals: list[Approval], empty: str) -> Markup:
    rows = (
        (
            tier_chip(each.risk_tier),
            joined(
                [tag("b", each.requested_tool), preview(each.arguments), below(each.target)], " "
            ),
            stacked(each.agent, each.user, each.environment, each.repository),
            ago(each.requested_at),
            stacked(chip(each.state, _TONES.get(each.state, "")), each.decided_by),
            link(
                "Review →" if each.state == "pending" else "Open →",
                "approvals",
                approval=each.approval_id,
            ),
        )
        for each in approvals
    )
    return table(
        ("Tier", "Wants to run", "Agent", "Asked", "State", ""), rows, numbers=("",), empty=empty
    )


def _show_request(approval: Approval) -> None:
    request, answer = st.columns([3, 2], gap="medium")
    with request, st.container(border=True):
        _show_facts(approval.approval_id)
    with answer:
        show_failure(approval.approval_id)
        if approval.state == "pending":
            _show_forms(approval)
        elif approval.decided_by:
            verb = "Rejected" if approval.state == "rejected" else "Approved"
            answer_text = f"{verb} by {approval.decided_by}"
            said = stacked(answer_text, moment(approval.decided_at), approval.note)
            show(notice(said, _TONES[verb.lower()]))
        elif approval.voided_because:
            show(notice(f"It was voided: {approval.voided_because}.", "warn"))
        else:
            show(notice("It expired before anybody answered.", "warn"))


@live(FAST)
def _show_facts(approval_id: str) -> None:
    approval = api().approval(approval_id)
    renamed = approval.computed_target not in ("", approval.target)
    bound_to = {
        "Target": approval.target,
        "But the arguments lead to": renamed and tag("b", approval.computed_target),
        "Why this tier": approval.tier_reason,
        "A yes covers": approval.state != "pending" and approval.scope,
        "Run": link(approval.agent_run_id, "run", run=approval.agent_run_id),
        "Asked by": joined([approval.requested_by, ago(approval.requested_at)]),
        "Expires": moment(approval.expires_at),
    }
    where = {
        "Environment": approval.environment,
        "Repository": approval.repository,
        "User": approval.user,
    }
    show(
        row(
            tier_chip(approval.risk_tier),
            chip(approval.state, _TONES.get(approval.state, "")),
            muted(approval.approval_id),
        ),
        tag("div", f"{approval.agent} asks to run {approval.requested_tool}", css="lead"),
        facts(where),
        _arguments(approval),
        facts(bound_to),
    )
    if stated := approval.statements():
        show(tag("b", "Stated, and not checked"), facts(stated))


def _arguments(approval: Approval) -> Markup:
    if approval.arguments is None:
        return notice("The request does not say with what arguments.", "warn")
    heading = "What will really run"
    if approval.state != "pending" or not api().deciders(approval.agent).you:
        heading += " (bodies are shown only to an approver, while the request waits)"
    fields = (
        tag("div", tag("b", path), code_block(value))
        for path, value in argument_fields(approval.arguments)
    )
    return tag("div", muted(heading), *fields, css="arguments")


def _show_forms(approval: Approval) -> None:
    deciders = api().deciders(approval.agent)
    approval_id, locked = approval.approval_id, not deciders.you

    def typed(name: str) -> str:
        return str(st.session_state[f"{name}.{approval_id}"])

    def approve() -> None:
        given = {name: typed(name) for name in (*approval.missing, "note")}
        api().approve(approval_id, Consent.model_validate(given))

    def reject() -> None:
        api().reject(approval_id, Rejection(reason=typed("refusal").strip() or NO_REASON))

    show(notice(joined([tag("b", "A yes covers"), f"{approval.scope}."], " ")))
    if locked:
        show(below(f"To answer, sign in as {deciders.who}."))
    # Pressing Enter in a field must not approve a deployment by accident.
    with st.form(f"approve.{approval_id}", enter_to_submit=False):
        for name in approval.missing:
            example = "10m, 2h or this_call_only" if name == "expiry" else None
            st.text_input(
                FIELD_LABELS[name], key=f"{name}.{approval_id}", placeholder=example, required=True
            )
        st.text_input("Note", key=f"note.{approval_id}", placeholder="Optional")
        st.form_submit_button(
            "Approve",
            type="primary",
            width="stretch",
            disabled=locked,
            on_click=act,
            args=(approval_id, approve),
        )
    with st.form(f"reject.{approval_id}", enter_to_submit=False):
        st.text_input(
            "Why not? The agent is told this.", key=f"refusal.{approval_id}", placeholder="Optional"
        )
        st.form_submit_button(
            "Reject", width="stretch", disabled=locked, on_click=act, args=(approval_id, reject)
        )
