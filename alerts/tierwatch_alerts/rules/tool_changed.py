"""An MCP server listed a new tool, or changed the definition of a tool."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from tierwatch.api.alerts import Severity
from tierwatch.api.definitions import DefinitionChange as Change
from tierwatch.plain_text import printable
from tierwatch_alerts.engine.context import EvalContext
from tierwatch_alerts.engine.rule import CALENDAR, Finding, Rule, RuleResult
from tierwatch_collector.interface import tool_definitions

ID = tool_definitions.RULE_ID
# Listings are checked for this long, which covers the server's own downtime.
WATCHED_FOR = timedelta(days=14)

_NAMED_TOOLS = 3
_WORDING = {
    Change.FIRST_LISTING: ("was seen for the first time, with", "nobody has reviewed its tools"),
    Change.ADDED: ("added", "its earlier listings did not have this"),
    Change.CHANGED: ("changed the definition of", "approvals for the old definition are void"),
}
# In a rolling deployment two versions of a server alternate. Each change alerts a team once a day.
_LISTINGS = """
    SELECT server_id, listing_id, change, min(actor) AS agent,
           min(time) AS first, max(time) AS last, arraySort(groupUniqArray(subject)) AS tools
    FROM (
        SELECT subject, actor, time, JSONExtractString(body, 'server_id') AS server_id,
               JSONExtractString(body, 'listing_id') AS listing_id,
               JSONExtractString(body, 'change') AS change
        FROM ledger WHERE kind = {kind:String} AND time > {read_from:DateTime64(6)}
        ORDER BY position
        LIMIT 1 BY subject, JSONExtractString(body, 'previous_digest'),
                   JSONExtractString(body, 'digest'), JSONExtractString(body, 'teams'),
                   toDate(time, 'UTC')
    )
    GROUP BY ALL HAVING first > {watched:DateTime64(6)}
"""


def evaluate(context: EvalContext) -> Iterator[RuleResult]:
    watched = context.now - WATCHED_FOR
    rows = context.rows(
        _LISTINGS, kind=tool_definitions.DEFINED, watched=watched, read_from=watched - WATCHED_FOR
    )
    if rows:
        yield RuleResult(ID, list(map(_finding, rows)), withdraws=False)


def _finding(row: dict[str, Any]) -> Finding:
    """The alert omits tool descriptions, because they may hold a prompt injection."""
    server, tools = row["server_id"], row["tools"]
    happened, reason = _WORDING[row["change"]]
    names = [printable(tool.removeprefix(f"mcp.{server}.")[:60]) for tool in tools[:_NAMED_TOOLS]]
    more = f" and {len(tools) - len(names):,} more" if len(tools) > len(names) else ""
    counted = f"{len(tools):,} tool{'s' * (len(tools) > 1)}"
    return Finding(
        rule=ID,
        key=tool_definitions.notice_key(server, row["listing_id"], row["change"]),
        severity=Severity.WARNING,
        summary=f"MCP server {server} {happened} {counted}: {', '.join(names)}{more}",
        reason=reason,
        agent=row["agent"],
        tool_name=tools[0] if len(tools) == 1 else "",
        # A first listing has one target, so that its later pages do not notify again.
        targets=[f"mcp:{server}"] if row["change"] == Change.FIRST_LISTING else tools,
        first_seen=row["first"],
        last_seen=row["last"],
        recurs=False,
    )


RULE = Rule(ID, CALENDAR, evaluate)
