"""Every call, searchable. The URL takes the API's own filter names."""

from typing import Any

import streamlit as st

from tierwatch.vocabulary import Outcome, Tier, Verdict
from tierwatch_dashboard.components import filters
from tierwatch_dashboard.components.call_views import approval_of, outcome_of, what_was_called
from tierwatch_dashboard.components.first_span import show_first_steps, store_is_empty
from tierwatch_dashboard.components.formats import moment
from tierwatch_dashboard.components.layout import title
from tierwatch_dashboard.components.lists import export_button, page_in_url, pager
from tierwatch_dashboard.markup import link, notice, show, stacked, table, tier_chip
from tierwatch_dashboard.session import FAST, api, live
from tierwatch_dashboard.theme import tier_label

_WITH_CONTROLS = ("search", "agent", "risk_tier", "outcome", "approval_verdict")
_FROM_LINKS = (
    "since",
    "until",
    "agent_run_id",
    "user",
    "environment",
    "repository",
    "tool_name",
    "min_tier",
    "basis",
    "decision",
    "approval_id",
    "request_id",
    "unapproved",
    "order",
)
FILTERS = _WITH_CONTROLS + _FROM_LINKS


def draw() -> None:
    if store_is_empty():
        title("Calls")
        show_first_steps()
        return
    given = filters.from_url(*FILTERS)
    with title("Calls"):
        period = filters.ALL_TIME if "since" in given else filters.choose_period(filters.ALL_TIME)
    wanted: dict[str, Any] = {"since": filters.start_of(period)} | given
    with st.container(horizontal=True):
        filters.type_in("Search tool, target or arguments", "search")
        filters.type_in("Agent", "agent", width=170)
        filters.choose("Tier", "risk_tier", Tier, lambda tier: tier_label(Tier(tier)))
        filters.choose("Outcome", "outcome", Outcome, width=140)
        filters.choose("Approval", "approval_verdict", Verdict)
        export_button("calls", api().calls, **wanted)
    filters.show_link_filters("calls", _FROM_LINKS)
    if unknown := sorted(set(st.query_params) - {*FILTERS, "period", "cursor", "limit"}):
        show(notice(f"There is no filter named {unknown[0]}, so it is not applied.", "warn"))
    _show_list(wanted)


@live(FAST)
def _show_list(wanted: dict[str, Any]) -> None:
    listed = api().calls(**wanted, **page_in_url())
    rows = (
        (
            moment(call.time),
            tier_chip(call.risk_tier),
            what_was_called(call),
            stacked(call.agent, link(call.agent_run_id, "run", run=call.agent_run_id)),
            stacked(call.environment, call.repository),
            approval_of(call),
            outcome_of(call),
        )
        for call in listed.items
    )
    headings = ("Time", "Tier", "Call", "Agent and run", "Where", "Approval", "Outcome")
    show(table(headings, rows, empty="No calls match."), pager("calls", listed))
