"""What each agent has been doing."""

from tierwatch_dashboard.components import filters, tally_views
from tierwatch_dashboard.components.layout import title
from tierwatch_dashboard.components.lists import export_button, page_in_url, pager
from tierwatch_dashboard.components.markup import below, joined, link, show, table, tag
from tierwatch_dashboard.components.wording import compact, dollars
from tierwatch_dashboard.session import SELDOM, api, live


def draw() -> None:
    with title("Agents"):
        period = filters.choose_period("30d")
        export_button("agents", api().agents, since=filters.start_of(period))
    _show_list(period)
    show(link("Has an agent's mix drifted? The monthly review →", "review"))


@live(SELDOM)
def _show_list(period: str) -> None:
    listed = api().agents(since=filters.start_of(period), **page_in_url())
    rows = (
        (
            joined(
                [
                    link(tag("b", each.agent), "", agent=each.agent, period=period),
                    below(f"{each.runs:,} runs"),
                ],
                "",
            ),
            *tally_views.cells(each, agent=each.agent, period=period),
            joined([dollars(each.cost, each.unpriced), below(f"{compact(each.tokens)} tokens")], "")
            if each.tokens
            else "",
        )
        for each in listed.items
    )
    show(
        tally_views.legend() if listed.items else "",
        table(
            ("Agent", *tally_views.HEADINGS, "Cost"),
            rows,
            numbers=(*tally_views.NUMBERS, "Cost"),
            empty="No agent called a tool in this period.",
        ),
        pager("agents", listed),
    )
