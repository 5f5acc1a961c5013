"""An MCP server listed a tool that is new, or whose definition is not what it was."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from tierwatch.api.alerts import Severity
from tierwatch.api.definitions import DefinitionChange
from tierwatch.plain_text import printable
from tierwatch_alerts.engine.context import EvalContext
from tierwatch_alerts.engine.rule import CALENDAR, Finding, Rule, RuleResult
from tierwatch_collector.approvals.tool_definitions import DEFINED, RULE_ID, notice_key

# Long enough to cover the server's own downtime.
WATCHED_FOR = timedelta(days=14)

_NAMED_TOOLS = 3
_WORDING = {
    DefinitionChange.FIRST_LISTING: (
        "was seen for the first time, with",
        "nobody has reviewed its tools",
    ),
    DefinitionChange.ADDED: ("added", "its earlier listings did not have this"),
    DefinitionChange.CHANGED: (
        "changed the definition of",
        "approvals for the old definition are void",
    ),
}
# Two releases that take turns, as in a rolling deployment, are news once a day.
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
                   JSONExtractString(body, 'digest'), toDate(time, 'UTC')
    )
    GROUP BY ALL HAVING first > {watched:DateTime64(6)}
"""


def sweep(context: EvalContext) -> Iterator[RuleResult]:
    watched = context.now - WATCHED_FOR
    rows = context.rows(_LISTINGS, kind=DEFINED, watched=watched, read_from=watched - WATCHED_FOR)
    if rows:
        yield RuleResult(RULE_ID, list(map(_finding, rows)), withdraws=False)


def _finding(row: dict[str, Any]) -> Finding:
    """Descriptions stay out of it: they are written to steer whoever, or whatever, reads them."""
    server, tools = row["server_id"], row["tools"]
    happened, reason = _WORDING[row["change"]]
    names = [printable(tool.removeprefix(f"mcp.{server}.")[:60]) for tool in tools[:_NAMED_TOOLS]]
    more = f" and {len(tools) - len(names):,} more" if len(tools) > len(names) else ""
    counted = f"{len(tools):,} tool{'s' * (len(tools) > 1)}"
    return Finding(
        rule=RULE_ID,
        key=notice_key(server, row["listing_id"], row["change"]),
        severity=Severity.WARNING,
        summary=f"MCP server {server} {happened} {counted}: {', '.join(names)}{more}",
        reason=reason,
        agent=row["agent"],
        tool_name=tools[0] if len(tools) == 1 else "",
        # A first listing has one target, so that its later pages are no news.
        targets=[f"mcp:{server}"] if row["change"] == DefinitionChange.FIRST_LISTING else tools,
        first_seen=row["first"],
        last_seen=row["last"],
        recurs=False,
    )


RULE = Rule(RULE_ID, CALENDAR, sweep)
