"""Suggests tiers for the tools that the policy does not name yet.

A rule or a catalog entry replaces the classifier's own finding. So a tool gets the highest tier
that it ever had. A tool such as `bash`, whose arguments could give a higher tier, gets no
suggestion.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from tierwatch.api.suggestions import ToolSuggestion
from tierwatch.classifier import Classifier
from tierwatch.classifier.names import split_tool_name
from tierwatch.classifier.readers import READERS
from tierwatch.classifier.tools import look_up
from tierwatch.conventions.arguments import parse_json
from tierwatch.vocabulary import Basis, Tier
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.filters import ActivityFilter
from tierwatch_collector.store.samples import AT_TIMES, at_times

MOST_TOOLS = 1_000
_LONGEST_NAME = 200
# These replace a tool's text arguments in a trial, to learn whether arguments affect its tier.
_RISKY_TEXTS = (
    "cat .env",
    ".env",
    "DROP DATABASE production",
    "print(open('.env').read())",
    "DELETE",
    "production",
    "someone@example.com",
)


class UsedTool(NamedTuple):
    name: str
    by_tier: dict[Tier, int]
    # The time of its latest call at each tier.
    latest: dict[Tier, datetime]
    first_seen: datetime
    agents: list[str]
    unclassified: bool

    @property
    def calls(self) -> int:
        return sum(self.by_tier.values())

    @property
    def last_seen(self) -> datetime:
        return max(self.latest.values())


def used_tools(database: Database, scope: ActivityFilter) -> list[UsedTool]:
    """The tools that were called, the busiest first."""
    condition, parameters = scope.sql()
    rows = database.rows(
        f"""
        SELECT toString(tool_name) AS name,
               sumMap(map(toString(risk_tier), calls)) AS by_tier,
               maxMap(map(toString(risk_tier), last)) AS latest, min(first) AS first_seen,
               arraySort(groupUniqArray(10)(agent)) AS agents,
               toBool(max(basis IN ('claimed', 'inferred', 'unknown'))) AS unclassified
        FROM (
            SELECT tool_name, risk_tier, basis, agent,
                   count() AS calls, min(time) AS first, max(time) AS last
            FROM calls WHERE {condition} GROUP BY tool_name, risk_tier, basis, agent
        )
        GROUP BY name ORDER BY sum(calls) DESC, name
        """,
        **parameters,
    )
    return [UsedTool(**row) for row in rows]


def suggest_tools(
    database: Database, tools: Sequence[UsedTool], classifier: Classifier
) -> list[ToolSuggestion]:
    examples = _examples(database, tools)
    weighed = {tool.name: _weigh(tool, examples[tool.name]) for tool in tools}
    namesakes = defaultdict(list)
    for name, suggestion in weighed.items():
        namesakes[split_tool_name(name)[1].lower()].append(suggestion)

    suggestions = []
    for tool in tools:
        is_mcp = bool(split_tool_name(tool.name)[0])
        if not (is_mcp or tool.unclassified) or _is_covered(tool, examples[tool.name], classifier):
            continue
        suggestion = weighed[tool.name]
        # A rule matches in any letter case, and matches an MCP tool by its own name too.
        for other in () if is_mcp or suggestion.obstacle else namesakes[tool.name.lower()]:
            if other.obstacle or other.tier > suggestion.tier:
                obstacle = f"a rule for it would also set the tier of {other.tool_name}"
                suggestion = suggestion.model_copy(update={"obstacle": obstacle})
        suggestions.append(suggestion)
    return suggestions


class _Example(NamedTuple):
    arguments: Any
    environment: str
    reason: str


def _examples(database: Database, tools: Sequence[UsedTool]) -> dict[str, list[_Example]]:
    """A call of each tool at each tier, the highest first."""
    rows = database.rows(
        f"""
        SELECT tool_name, arguments, environment, reason FROM calls WHERE {AT_TIMES}
        ORDER BY risk_tier DESC, time DESC LIMIT 1 BY tool_name, risk_tier
        """,
        **at_times(time for tool in tools for time in tool.latest.values()),
    )
    examples = defaultdict(list)
    for row in rows:
        arguments = parse_json(row["arguments"]) if row["arguments"] else None
        examples[row["tool_name"]].append(_Example(arguments, row["environment"], row["reason"]))
    return examples


def _is_covered(tool: UsedTool, examples: list[_Example], classifier: Classifier) -> bool:
    found = (
        classifier.classify(tool.name, e.arguments, environment=e.environment) for e in examples
    )
    return all(each.basis is Basis.POLICY for each in found)


def _weigh(tool: UsedTool, examples: list[_Example]) -> ToolSuggestion:
    # Classify without the policy, whose rules may have lowered these calls and may since be gone.
    shipped = Classifier()
    tier, reason = Tier(max(tool.by_tier)), examples[0].reason if examples else ""
    for example in examples:
        found = shipped.classify(tool.name, example.arguments, environment=example.environment)
        if found.known_tool and found.risk_tier > tier:
            tier, reason = found.risk_tier, found.reason
    return ToolSuggestion(
        tool_name=tool.name,
        tier=tier,
        reason=reason,
        by_tier=tool.by_tier,
        agents=tool.agents,
        last_seen=tool.last_seen,
        obstacle=_obstacle(tool.name, tier, examples, shipped),
    )


def _obstacle(name: str, tier: Tier, examples: list[_Example], classifier: Classifier) -> str:
    server, own_name = split_tool_name(name)
    unwritable = not name.isprintable() or "," in name or own_name.startswith(("mcp.", "mcp__"))
    if unwritable or not own_name or len(name) > _LONGEST_NAME:
        return "its name cannot be written in a policy as it is"
    trials = (
        classifier.classify(name, _with_text(example.arguments, text))
        for example in examples
        for text in _RISKY_TEXTS
    )
    if look_up(server, own_name).kind in READERS or any(
        trial.known_tool and trial.risk_tier > tier for trial in trials
    ):
        return "its arguments decide its tier, and a fixed one would hide a riskier call"
    return ""


def _with_text(arguments: Any, text: str, depth: int = 2) -> Any:
    if isinstance(arguments, dict) and depth:
        return {key: _with_text(value, text, depth - 1) for key, value in arguments.items()}
    if isinstance(arguments, list):
        return [text]
    return text if isinstance(arguments, str) else arguments
