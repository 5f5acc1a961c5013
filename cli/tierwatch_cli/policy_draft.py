"""Writes suggestions as a policy file, with the evidence in comments."""

import glob
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from tierwatch.api.suggestions import BudgetSuggestion, Suggestions, ToolSuggestion
from tierwatch.classifier.names import split_tool_name
from tierwatch.plain_text import printable
from tierwatch_cli.output import count, stamp

# Anything else is quoted, as are the words that some YAML reader takes for null or a boolean.
_PLAIN = re.compile(r"(?!(?i:null|true|false|yes|no|on|off)$)[A-Za-z][A-Za-z0-9_.-]*")
_ENOUGH_SAMPLES = 30


def draft(suggestions: Suggestions) -> str:
    # If a policy cannot tell two names apart, the last is kept. So the strictest is sorted last.
    ranked = sorted(suggestions.tools, key=lambda tool: (bool(tool.obstacle), tool.tier))
    servers: dict[str, dict[str, ToolSuggestion]] = defaultdict(dict)
    for tool in ranked:
        server, name = split_tool_name(tool.tool_name)
        servers[server.lower()][name if server else name.lower()] = tool
    others = servers.pop("", {})
    parts = (
        _heading(suggestions),
        _section("catalog", (_entry(server, servers[server]) for server in sorted(servers))),
        _section("rules", (_rule(tool) for tool in others.values() if not tool.obstacle)),
        _section("budgets", map(_budget, suggestions.budgets)),
        _left_out([tool for tool in ranked if tool.obstacle]),
    )
    # Agents wrote much of this, and a line break in it would end a comment.
    texts = ("\n".join(map(printable, lines)) for lines in parts)
    return "\n\n".join(filter(None, texts))


def _heading(suggestions: Suggestions) -> Iterator[str]:
    period = f", {stamp(suggestions.first_seen)} to {stamp(suggestions.last_seen)}"
    yield f"# Drafted from {count(suggestions.calls, 'call')}{period if suggestions.calls else ''}."
    yield "# It holds only what the server's policy lacks. Check each tier before you merge it:"
    yield "# many are guesses from a name, and a policy turns a guess into a fact."
    if suggestions.tools_left_out:
        yield f"# Not looked at: the {count(suggestions.tools_left_out, 'least used tool')}."


def _section(key: str, items: Iterable[Iterable[str]]) -> list[str]:
    lines = [f"  {line}" for item in items for line in item]
    return [f"{key}:", *lines] if lines else []


def _entry(server: str, tools: dict[str, ToolSuggestion]) -> Iterator[str]:
    listed = {name: tool for name, tool in tools.items() if not tool.obstacle}
    if not listed:
        return
    yield f"- server_id: {_scalar(server)}"
    yield "  # To fill in: owner, auth_subject, default_scope, review_cycle."
    yield "  tools:"
    for name, tool in listed.items():
        yield from (f"    {line}" for line in _evidence(tool))
        yield f"    {_scalar(name)}: {{tier: {tool.tier}}}"


def _rule(tool: ToolSuggestion) -> Iterator[str]:
    yield from _evidence(tool)
    yield f"- {{tool: {_scalar(glob.escape(tool.tool_name))}, tier: {tool.tier}}}"


def _evidence(tool: ToolSuggestion) -> Iterator[str]:
    tiers = ", ".join(f"{calls:,} at {tier}" for tier, calls in sorted(tool.by_tier.items()))
    yield f"# Calls: {tiers}; by {', '.join(tool.agents)}; last on {tool.last_seen:%Y-%m-%d}."
    yield f"# {tool.tier} because: {tool.reason}"


def _budget(suggestion: BudgetSuggestion) -> Iterator[str]:
    budget, seen = suggestion.budget, suggestion.seen
    fields = budget.model_dump(mode="json", exclude_none=True)
    sample = {None: "run", "1m": "agent-minute", "day": "agent-day"}[fields.get("window")]
    figures = {"median": seen.median, "99th percentile": seen.p99, "most": seen.peak}
    spread = ", ".join(f"{name} {round(value, 4):,.15g}" for name, value in figures.items())
    caution = " That is too few to rely on." if seen.samples < _ENOUGH_SAMPLES else ""
    yield f"# In {count(seen.samples, sample)} with any: {spread}.{caution}"
    values = {k: f"{v:.15g}" if isinstance(v, float) else v for k, v in fields.items()}
    yield f"- {{{', '.join(f'{key}: {value}' for key, value in values.items())}}}"


def _left_out(tools: list[ToolSuggestion]) -> Iterator[str]:
    if tools:
        yield "# These get no fixed tier. For their unclassified calls, write rules with `command`"
        yield "# or `when`; `tierwatch calls --tool NAME` lists the calls."
    for tool in tools:
        yield "#"
        yield f"# {tool.tool_name}: {tool.obstacle}."
        yield from _evidence(tool)


def _scalar(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else json.dumps(text, ensure_ascii=False)
