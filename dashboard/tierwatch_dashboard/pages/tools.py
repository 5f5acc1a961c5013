"""The tools in use, those that still need a tier, and the catalog."""

import json
from difflib import unified_diff

from markupsafe import Markup

from tierwatch.api.definitions import Definition
from tierwatch.durations import format_duration
from tierwatch.policy.model import CatalogEntry
from tierwatch_dashboard.components import activity_columns, filters
from tierwatch_dashboard.components.call_views import preview
from tierwatch_dashboard.components.formats import ago
from tierwatch_dashboard.components.layout import section, title
from tierwatch_dashboard.components.lists import export_button, page_in_url, pager
from tierwatch_dashboard.markup import (
    below,
    code_block,
    joined,
    link,
    muted,
    row,
    show,
    stacked,
    table,
    tag,
    tier_chip,
)
from tierwatch_dashboard.session import SLOW, api, live

_QUEUE_SHOWN = 10
_AGENTS_SHOWN = 3


def draw() -> None:
    with title("Tools and catalog"):
        period = filters.choose_period("30d")
    since = filters.start_of(period)
    with section("Waiting for a tier"):
        export_button("unclassified-tools", api().unclassified_tools, since=since)
    _show_queue(period)
    _show_changes()
    with section("In use"):
        export_button("tools", api().tools, since=since)
    _show_tools(period)
    section("Catalog")
    headings = ("MCP server", "Owner", "Signs in as", "Review every", "Tools")
    entries = map(_entry, api().policy().policy.catalog)
    show(table(headings, entries, empty="The policy has no catalog of MCP servers."))


@live(SLOW)
def _show_queue(period: str) -> None:
    queue = api().unclassified_tools(since=filters.start_of(period), limit=_QUEUE_SHOWN)
    rows = (
        (
            joined([tag("b", tool.tool_name), preview(tool.arguments), _callers(tool.agents)], " "),
            tier_chip(tool.risk_tier),
            stacked(tool.basis, tool.reason),
            link(f"{tool.calls:,}", "calls", tool_name=tool.tool_name, period=period),
            ago(tool.last_seen) if tool.calls else muted("none"),
        )
        for tool in queue.items
    )
    headings = ("Tool", "Treated as", "Basis", "Calls", "Last call")
    advice = "A tool leaves this queue once the policy's rules or catalog give it a tier."
    advice += " A new or changed definition leaves once its alert is resolved."
    show(
        table(headings, rows, numbers=headings[-2:], empty="No tool is waiting for a tier."),
        below(advice, queue.next_cursor and "The CSV has the rest.") if queue.items else "",
    )


def _callers(agents: list[str]) -> Markup:
    return below(*agents[:_AGENTS_SHOWN], "and others" if agents[_AGENTS_SHOWN:] else "")


def _show_changes() -> None:
    if changed := api().definitions(change="changed", limit=_QUEUE_SHOWN).items:
        section("Changed definitions")
        rows = (
            (stacked(tag("b", each.tool_name), ago(each.seen_at)), _difference(each))
            for each in changed
        )
        show(table(("Tool", "What changed, in the MCP server's own words"), rows, empty=""))


def _difference(changed: Definition) -> Markup:
    old, new = (
        json.dumps(each, indent=1, sort_keys=True, ensure_ascii=False).split("\n")
        for each in (changed.previous_definition, changed.definition)
    )
    lines = [line for line in unified_diff(old, new, n=2, lineterm="") if line[:2] != "@@"]
    return code_block("\n".join(lines[2:])) or muted("Only a part that is masked or cut short.")


@live(SLOW)
def _show_tools(period: str) -> None:
    listed = api().tools(since=filters.start_of(period), **page_in_url())
    rows = (
        (
            joined([tag("b", tool.tool_name), _callers(tool.agents)], ""),
            *activity_columns.cells(tool, tool_name=tool.tool_name, period=period),
        )
        for tool in listed.items
    )
    show(
        activity_columns.legend() if listed.items else "",
        table(
            ("Tool", *activity_columns.HEADINGS),
            rows,
            numbers=activity_columns.NUMBERS,
            empty="No tool was called in this period.",
        ),
        pager("tools", listed),
    )


def _entry(entry: CatalogEntry) -> tuple[object, ...]:
    tools = (row(tier_chip(t.tier), name, muted(t.approval)) for name, t in entry.tools.items())
    return (
        tag("b", entry.server_id),
        entry.owner,
        stacked(entry.auth_subject, entry.default_scope),
        format_duration(entry.review_cycle) if entry.review_cycle else "",
        Markup().join(tools),
    )
