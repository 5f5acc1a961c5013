"""The monthly review, from the first figure to sign-off. It does not refresh by itself."""

from functools import partial

import streamlit as st
from dateutil.relativedelta import relativedelta

from tierwatch.api.review_record import decision_table, standing
from tierwatch.api.reviews import Review, Section
from tierwatch_dashboard.components import filters, review_forms
from tierwatch_dashboard.components.first_span import show_first_steps, store_is_empty
from tierwatch_dashboard.components.formats import local
from tierwatch_dashboard.components.layout import section, title
from tierwatch_dashboard.components.review_views import show_section, tier_mix
from tierwatch_dashboard.markup import Tone, notice, show
from tierwatch_dashboard.session import api, may_decide, status

_MONTHS_OFFERED = 25
_FORMATS = {"html": "HTML", "md": "Markdown", "json": "JSON", "csv": "CSV"}


def draw() -> None:
    heading = title("Monthly review")
    if status().teams is not None:
        show(notice("The review covers every team, so only an admin or an auditor can read it."))
        return
    if store_is_empty():
        show_first_steps()
        return
    today = local(status().time).date()
    months = [f"{today - relativedelta(months=back):%Y-%m}" for back in range(_MONTHS_OFFERED)]
    month = st.query_params.setdefault("month", months[1])
    with heading:
        filters.choose("Month", "month", months, width=130)
    if not month.replace("-", "").isalnum() or not month.isascii():
        show(notice("A month is written YYYY-MM, such as 2026-03.", "bad"))
        return
    review = api().get(Review, f"reviews/{month}")
    with heading:
        _show_downloads(month)

    show(notice(standing(review), _tone(review)))
    show(tier_mix(review))
    for number, each in enumerate(review.sections, 1):
        section(f"{number}. {each.title}")
        show_section(each, review.usage)

    # A decision's status changes after sign-off, so the forms below use today's decisions.
    live = api().get(Review, f"reviews/{month}", live=True) if review.sign_off else review
    section(f"{len(review.sections) + 1}. Decisions")
    show_section(Section(key="decisions", title="", tables=decision_table(live.decisions)), [])
    if not may_decide():
        who = "an admin" if api().policy().policy.teams else "an approver"
        st.caption(f"To record a decision or to sign, sign in as {who}.")
    review_forms.show_decision_form(live)
    review_forms.show_closing_form(live.earlier_decisions + live.decisions)
    review_forms.show_patch(live)
    section(f"{len(review.sections) + 2}. Sign-off")
    review_forms.show_signing(review)


def _tone(review: Review) -> Tone:
    if review.sign_off is None:
        return "info"
    return "good" if all(each.signed for each in review.amendments) else "warn"


def _show_downloads(month: str) -> None:
    fetch = partial(api().transport.request, "GET", f"/api/v1/reviews/{month}/export")
    for format, label in _FORMATS.items():
        st.download_button(
            label,
            partial(fetch, params={"format": format}),
            f"tierwatch-review-{month}.{format}",
            on_click="ignore",
            icon=":material/download:",
        )
