"""Drift in tools: a tool's tier, definition or scope changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tierwatch.api.drift import Drift, ToolChange
from tierwatch.policy.model import Policy
from tierwatch.vocabulary import Basis
from tierwatch_alerts.drift.counts import Counts
from tierwatch_alerts.drift.months import Month
from tierwatch_collector.interface import ReclassifiedGroup

# The agent, the tool, and its tier before and after.
Move = tuple[str, str, str, str]


def changed_definitions(monthly_counts: Sequence[Counts], month: Month) -> Iterator[Drift]:
    """`monthly_counts` starts with `month`, and continues with the earlier months."""
    first_known: dict[str, set[str]] = defaultdict(set)
    for cell in (
        cell for counts in monthly_counts[1:] for cell in counts if cell.definition_digest
    ):
        first_known[cell.tool_name].add(cell.definition_digest)
    changed = {
        (cell.agent, cell.tool_name)
        for cell in monthly_counts[0]
        if cell.tool_name in first_known
        and cell.definition_digest not in {"", *first_known[cell.tool_name]}
    }
    for agent, tool in sorted(changed):
        yield _drift(month, agent, tool, "definition", f"The definition of {tool} changed")


def changed_tiers(
    retiered: Iterable[ReclassifiedGroup],
    before: Counts,
    after: Counts,
    policies: Sequence[Policy],
    month: Month,
) -> Iterator[Drift]:
    moves = {
        (row["agent"], row["tool_name"], row["risk_tier"], reading.risk_tier)
        for row, reading in retiered
    }
    moves |= set(_redeclared(before, after))
    called = {tool for _, tool, _, _ in moves}
    moves |= {move for move in _relisted(policies) if move[1] not in called}
    for agent, tool, old, new in sorted(moves):
        yield _drift(month, agent, tool, "tier", f"Calls to {tool} moved from {old} to {new}")


def changed_scopes(policies: Sequence[Policy], month: Month) -> Iterator[Drift]:
    """`policies` has the last policy of each of the two months. It is empty if one is unknown."""
    earlier = {entry.server_id: entry for entry in policies[0].catalog} if policies else {}
    for entry in policies[1].catalog if policies else ():
        old = earlier.get(entry.server_id, entry)
        for key in ("default_scope", "auth_subject"):
            if (was := getattr(old, key)) != (now := getattr(entry, key)):
                yield Drift(
                    agent="",
                    kind="tools",
                    change="scope",
                    tool_name=f"mcp.{entry.server_id}.*",
                    summary=f"The {key} of {entry.server_id} changed "
                    f"from {was or 'none'} to {now or 'none'}",
                    filter=month.filter(search=f"mcp.{entry.server_id}."),
                )


def _redeclared(before: Counts, after: Counts) -> Iterator[Move]:
    """Tools whose tier comes only from their callers' claims, where the claimed tier changed."""
    old, new = _declared(before), _declared(after)
    for key in old.keys() & new.keys():
        if len(old[key]) == 1 and len(new[key]) == 1 and old[key] != new[key]:
            yield *key, min(old[key]), min(new[key])


def _declared(counts: Counts) -> dict[tuple[str, str], set[str]]:
    tiers = defaultdict(set)
    others = {(cell.agent, cell.tool_name) for cell in counts if cell.basis != Basis.CLAIMED}
    for cell in counts:
        if (key := (cell.agent, cell.tool_name)) not in others:
            tiers[key].add(cell.risk_tier)
    return tiers


def _relisted(policies: Sequence[Policy]) -> Iterator[Move]:
    if not policies:
        return
    old, new = (
        {f"mcp.{e.server_id}.{name}": t.tier for e in each.catalog for name, t in e.tools.items()}
        for each in policies
    )
    yield from (("", t, old[t], new[t]) for t in old.keys() & new.keys() if old[t] != new[t])


def _drift(month: Month, agent: str, tool: str, change: ToolChange, summary: str) -> Drift:
    calls = month.filter(agent=agent, tool_name=tool)
    return Drift(
        agent=agent, kind="tools", change=change, tool_name=tool, summary=summary, filter=calls
    )
