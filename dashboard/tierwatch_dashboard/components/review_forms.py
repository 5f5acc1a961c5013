"""What a reviewer does: record decisions, take the patch, and sign."""

from datetime import timedelta
from typing import Any, get_args

import streamlit as st
from pydantic import ValidationError

from tierwatch.api.review_record import signing_section
from tierwatch.api.reviews import (
    Action,
    Closing,
    DecisionRequest,
    Patch,
    Review,
    ReviewDecision,
    Signature,
)
from tierwatch.plain_text import printable
from tierwatch.vocabulary import Tier
from tierwatch_dashboard.components.formats import local
from tierwatch_dashboard.components.review_views import backtest_of, show_section
from tierwatch_dashboard.markup import code_block, notice, show, tag
from tierwatch_dashboard.session import act, api, may_decide, show_failure, showing_errors, status

_TIME_TO_ACT = timedelta(days=14)


def show_decision_form(review: Review) -> None:
    # The key changes only when a decision is recorded, so a refused form keeps what was typed.
    prefix = f"decision.{review.month}.{len(review.decisions)}"

    def record() -> None:
        typed: dict[str, Any] = {
            n: st.session_state[f"{prefix}.{n}"] for n in DecisionRequest.model_fields
        }
        try:
            request = DecisionRequest.model_validate(
                typed | {"tool_name": typed["tool_name"] or ""}
            )
        except ValidationError as error:
            problem = error.errors()[0]
            what = "".join(f"{name}: " for name in problem["loc"]) + problem["msg"]
            raise ValueError(f"Not recorded: {what.removeprefix('Value error, ')}.") from error
        api().post(ReviewDecision, f"reviews/{review.month}/decisions", request)

    show_failure("decision")
    with st.form(prefix, enter_to_submit=False):
        with st.container(horizontal=True):
            st.selectbox(
                "Action", get_args(Action), format_func=_spaced, key=f"{prefix}.action", width=140
            )
            st.selectbox(
                "Tool",
                _tools_named(review),
                index=None,
                format_func=printable,
                accept_new_options=True,
                placeholder="Choose or type",
                key=f"{prefix}.tool_name",
            )
            st.text_input("Or a command", placeholder="npm publish*", key=f"{prefix}.command")
            tiers = [tier.value for tier in Tier]
            st.selectbox(
                "New tier",
                tiers,
                index=None,
                placeholder="To raise or lower",
                key=f"{prefix}.tier",
                width=180,
            )
        with st.container(horizontal=True):
            st.text_input("Reason", key=f"{prefix}.reason", required=True)
            st.text_input("Owner", key=f"{prefix}.owner", required=True, width=220)
            due = local(status().time).date() + _TIME_TO_ACT
            st.date_input("Due", due, format="YYYY-MM-DD", key=f"{prefix}.due", width=180)
        st.form_submit_button(
            "Record decision", disabled=not may_decide(), on_click=act, args=("decision", record)
        )


def show_closing_form(decisions: list[ReviewDecision]) -> None:
    waiting = {d.id: d for d in decisions if d.status in ("open", "overdue")}

    def close(closing: Closing) -> None:
        chosen = st.session_state["closing"]
        act(
            "closing",
            lambda: api().post(ReviewDecision, f"reviews/decisions/{chosen}/close", closing),
        )

    show_failure("closing")
    if not (waiting and may_decide()):
        return
    with st.form("close_decision"), st.container(horizontal=True, vertical_alignment="bottom"):
        labels = {
            key: printable(f"{d.month}: {d.wording} ({d.owner}: {d.reason[:60]})")
            for key, d in waiting.items()
        }
        st.selectbox("An open decision", labels, format_func=labels.__getitem__, key="closing")
        st.form_submit_button(
            "Mark carried out", on_click=close, args=(Closing(status="carried_out"),)
        )
        st.form_submit_button("Withdraw", on_click=close, args=(Closing(status="withdrawn"),))


def show_patch(review: Review) -> None:
    decisions = review.decisions + review.earlier_decisions
    if not any(each.new_tier and each.status in ("open", "overdue") for each in decisions):
        return
    with showing_errors():
        patch = api().get(Patch, f"reviews/{review.month}/patch")
        diff, backtest = st.columns(2, gap="medium")
        with diff:
            notes = (notice(note, "warn") for note in patch.notes)
            show(
                tag("b", "Patch for the policy file"),
                code_block(patch.diff.replace("\r", "").rstrip()),
                *notes,
            )
            name = f"policy-{review.month}.patch"
            st.download_button(
                "Download the patch", patch.diff, name, on_click="ignore", disabled=not patch.diff
            )
        with backtest:
            if patch.backtest:
                show(tag("b", "Its backtest on this month"), backtest_of(patch.backtest))


def show_signing(review: Review) -> None:
    show_section(signing_section(review), [])
    show_failure("signing")
    if not review.complete:
        return
    route, label = (
        ("amendments", "Record amendment") if review.sign_off else ("sign-off", "Sign off")
    )
    digest = review.amendments[-1].digest if review.amendments else review.digest
    key = f"signing.{review.month}.{route}.{sum(a.signed is not None for a in review.amendments)}"

    def sign() -> None:
        signature = Signature(digest=digest, note=st.session_state[f"{key}.note"])
        api().post(Review, f"reviews/{review.month}/{route}", signature)

    with st.form(key, enter_to_submit=False):
        if review.sign_off:
            st.text_input("Why it is amended", key=f"{key}.note", required=True)
        else:
            st.caption("Signing freezes these figures, the policy's version and the ledger's head.")
            st.text_input("Note", key=f"{key}.note")
        st.form_submit_button(
            label, type="primary", disabled=not may_decide(), on_click=act, args=("signing", sign)
        )


def _tools_named(review: Review) -> list[str]:
    rows = (row for section in review.sections for table in section.tables for row in table.rows)
    return sorted({(row.filter or {}).get("tool_name", "") for row in rows} - {""})


def _spaced(action: str) -> str:
    return action.replace("_", " ")
