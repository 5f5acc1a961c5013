"""The sections on reads that went wrong, on MCP tools, and on the catalog."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from tierwatch.api.drift import Drift
from tierwatch.api.reviews import ReviewDecision, Row, Section
from tierwatch.durations import format_duration
from tierwatch.vocabulary import Basis, Decision, Outcome, Tier
from tierwatch_alerts.drift.months import Month
from tierwatch_alerts.review.data import ReviewData, listed, table
from tierwatch_collector.interface import Entry, tool_definitions

_MCP = "mcp."
_BY_TOOL = ("agent", "tool_name", "risk_tier")


def failed_reads(data: ReviewData) -> Section:
    tiers = (Tier.T0, Tier.T1)
    reads = [cell for cell in data.cells if cell.risk_tier in tiers]
    failed, denied = {"outcome": Outcome.ERROR.value}, {"decision": Decision.DENY.value}
    return Section(
        key="failed_reads",
        title="T0 and T1 failures and refusals",
        consider="Reads that keep failing or being refused may be at a confidentiality boundary.",
        figures=[
            data.count(
                f"{tier.lower()}_{key}", f"{tier} calls {label}", None, risk_tier=tier, **where
            )
            for key, label, where in (
                ("failed", "that failed", failed),
                ("denied", "that policy denies", denied),
            )
            for tier in tiers
        ],
        tables=data.breakdown("failures", "Failures", reads, _BY_TOOL, **failed)
        + data.breakdown("refusals", "Denied by policy", reads, (*_BY_TOOL, "outcome"), **denied),
    )


def mcp_tools(data: ReviewData, drift: Sequence[Drift]) -> Section:
    def used(month: Month) -> set[str]:
        return {cell.tool_name for cell in data.counts(month) if cell.tool_name.startswith(_MCP)}

    def unlisted(month: Month) -> set[str]:
        cells = data.counts(month)
        return used(month) & {cell.tool_name for cell in cells if cell.basis != Basis.POLICY}

    new = used(data.month) - {
        cell.tool_name for counts in data.monthly_counts[1:] for cell in counts
    }
    changes = {
        each.summary: each
        for each in drift
        if each.tool_name.startswith(_MCP) and each.change in ("tier", "definition", "scope")
    }
    changed = [
        Row(
            cells=[d.tool_name, d.summary],
            filter={k: v for k, v in d.filter.items() if k != "agent"},
        )
        for d in changes.values()
    ]
    cells, by, any_mcp = (data.cells, ("tool_name", "risk_tier", "basis"), {"search": _MCP})
    waiting = [c for c in cells if c.tool_name.startswith(_MCP) and c.basis != Basis.POLICY]
    return Section(
        key="mcp_tools",
        title="New and changed MCP tools",
        consider="Leave a new or changed tool denied until its owner gives it a tier.",
        figures=[
            data.figure("mcp_used", "MCP tools used", lambda month: len(used(month)), any_mcp),
            data.figure(
                "mcp_unlisted",
                "Without a tier in the policy",
                lambda m: len(unlisted(m)),
                warn_above=0,
            ),
            listed("mcp_new", "New this month", sorted(new)),
            listed("mcp_changed", "Changes", changed),
        ],
        tables=[
            *data.breakdown("mcp_new", "New", [c for c in cells if c.tool_name in new], by),
            *table("mcp_changed", "Changed", ["Tool", "Change"], changed),
            *table("mcp_listed", "Definitions listed", ["Tool", "Change"], _definitions(data)),
            *data.breakdown("mcp_unlisted", "Without a tier in the policy", waiting, by),
        ],
    )


def _definitions(data: ReviewData) -> list[Row]:
    """The definitions that the MCP proxy saw change, even of tools that were never called."""
    rows = data.rows(
        """
        SELECT DISTINCT subject, JSONExtractString(body, 'change') AS change FROM ledger
        WHERE kind = {kind:String}
          AND time >= {since:DateTime64(6)} AND time < {until:DateTime64(6)}
        ORDER BY change != 'changed', change, subject
        """,
        kind=tool_definitions.DEFINED,
    )
    return [
        Row(
            cells=[row["subject"], row["change"].replace("_", " ")],
            filter=data.month.filter(tool_name=row["subject"]),
        )
        for row in rows
    ]


def catalog(
    data: ReviewData, policies: Iterable[Entry], decisions: Sequence[ReviewDecision]
) -> Section:
    """An entry counts as reviewed when it is first listed, edited, or the subject of a decision."""
    edited: dict[str, tuple[object, datetime]] = {}
    for record in policies:
        for listing in record.body.get("catalog", ()):
            if edited.get(listing["server_id"], (None,))[0] != listing:
                edited[listing["server_id"]] = listing, record.time
    rows = []
    for entry in data.policy.catalog:
        prefix = f"{_MCP}{entry.server_id}."
        about_it = (d for d in decisions if d.tool_name.startswith(prefix))
        times = [d.decided_at for d in about_it if d.status != "withdrawn"]
        last = max([edited.get(entry.server_id, (None, data.now))[1], *times])
        if entry.review_cycle and data.now - last > entry.review_cycle:
            day = str(last.astimezone(ZoneInfo(data.month.zone)).date())
            cycle = format_duration(entry.review_cycle)
            cells: list[str | int] = [entry.server_id, entry.owner, cycle, day]
            rows.append(Row(cells=cells, filter=data.month.filter(search=prefix)))
    return Section(
        key="catalog",
        title="Catalog entries due for review",
        consider="Once its owner confirms an entry, record a decision to keep mcp.<server>.*",
        figures=[listed("catalog_due", "Entries past their review cycle", rows)],
        tables=table("catalog_due", "Due", ["Server", "Owner", "Cycle", "Last reviewed"], rows),
    )
