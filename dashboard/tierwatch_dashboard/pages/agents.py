"""What each agent has been doing."""

from tierwatch_dashboard.components import activity_columns, filters
from tierwatch_dashboard.components.formats import compact, dollars
from tierwatch_dashboard.components.layout import title
from tierwatch_dashboard.components.lists import export_button, page_in_url, pager
from tierwatch_dashboard.markup import link, show, stacked, table, tag
from tierwatch_dashboard.session import SLOW, api, live


def draw() -> None:
    with title("Agents"):
        period = filters.choose_period("30d")
        export_button("agents", api().agents, since=filters.start_of(period))
    _show_list(period)
    show(link("Has an agent's mix drifted? The monthly review →", "review"))


@live(SLOW)
def _show_list(period: str) -> None:
    listed = api().agents(since=filters.start_of(period), **page_in_url())
    rows = (
        (
            stacked(
                link(tag("b", each.agent), "", agent=each.agent, period=period),
                f"{each.runs:,} runs",
            ),
            *activity_columns.cells(each, agent=each.agent, period=period),
            stacked(dollars(each.cost, each.unpriced), f"{compact(each.tokens)} tokens")
            if each.tokens
            else "",
        )
        for each in listed.items
    )
    show(
        activity_columns.legend() if listed.items else "",
        table(
            ("Agent", *activity_columns.HEADINGS, "Cost"),
            rows,
            numbers=(*activity_columns.NUMBERS, "Cost"),
            empty="No agent called a tool in this period.",
        ),
        pager("agents", listed),
    )
