"""Each budget: who is using it, and how fast."""

import streamlit as st
from markupsafe import Markup

from tierwatch.api.budgets import BudgetUse
from tierwatch_dashboard.components.budget_views import gauge, most_used_first
from tierwatch_dashboard.components.charts import show_burn_down
from tierwatch_dashboard.components.formats import moment
from tierwatch_dashboard.components.layout import title
from tierwatch_dashboard.markup import (
    below,
    code_block,
    empty_state,
    joined,
    link,
    notice,
    show,
    tag,
)
from tierwatch_dashboard.session import SLOW, api, live, status
from tierwatch_dashboard.theme import SERIES_COLOURS

_EXAMPLE = """\
budgets:
  - {name: daily-spend, measure: cost, per: agent, window: day, warn: 20, limit: 25}
  - {name: run-tokens, measure: tokens, per: run, limit: 300000}"""


def draw() -> None:
    title("Budgets")
    if status().teams is not None:
        st.caption(
            "These totals leave out what other teams' agents spent for the same run or user."
        )
    _show_budgets()


@live(SLOW)
def _show_budgets() -> None:
    if not (uses := api().budgets().items):
        show(notice("The policy sets no budget. Add some like these:"), code_block(_EXAMPLE))
    for use in most_used_first(uses):
        with st.container(border=True):
            _show_budget(use)


def _show_budget(use: BudgetUse) -> None:
    resets = use.resets_at and joined(["starts afresh", moment(use.resets_at, "%b %d, %H:%M")], " ")
    show(tag("b", use.budget.name, css="lead"), below(use.terms, resets))
    if use.incomplete:
        show(*(notice(f"The total is incomplete. {reason}", "warn") for reason in use.incomplete))
    if not use.spenders:
        show(empty_state("Nothing counts against it just now."))
        return
    gauges, chart = st.columns([2, 3], gap="large")
    with gauges:
        show(
            *(
                gauge(_swatch(colour) + _owner(use, each.owner), use, each)
                for each, colour in zip(use.spenders, SERIES_COLOURS, strict=False)
            )
        )
    with chart:
        show_burn_down(use)


def _swatch(colour: str) -> Markup:
    return tag("i", css="swatch", style=f"background: {colour}")


def _owner(use: BudgetUse, owner: str) -> Markup:
    if use.budget.per == "run":
        return link(owner, "run", run=owner)
    # Calls that name no user are counted under their agent.
    is_agent = use.budget.per == "agent" or owner.startswith("agent:")
    who = {"agent": owner.removeprefix("agent:")} if is_agent else {"user": owner}
    return link(owner, "calls", **who, since=use.since and use.since.isoformat())
