"""What each agent did in a month: its runs, and its risky tools and targets."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from tierwatch.vocabulary import Tier
from tierwatch_alerts.drift.months import IN_MONTH, Month
from tierwatch_alerts.drift.statistics import Sample
from tierwatch_alerts.drift.usage import THRESHOLDS
from tierwatch_collector.interface import Database

# An agent that uses more names of one kind than this has no fixed set of them.
MAX_NAMES = 200
TOOL = ""
# Targets of these kinds name a piece of work, so new ones are normal and are ignored.
_TRANSIENT = ["branch", "commit", "file", "issue", "pr", "tag", "tool"]
_ID = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[[:alnum:]]*[0-9][[:alnum:]]*"
_KIND = "if(position(piece, ':') > 1, substringIndex(piece, ':', 1), 'target')"


class Use(NamedTuple):
    # Names that differ only in an id are one use. This is the run count of the commonest name.
    runs: int
    tier: Tier
    example: str


@dataclass
class Profile:
    samples: dict[str, dict[Tier, Sample]] = field(default_factory=dict)
    # T3+ calls by agent and kind, then by name. A kind is TOOL or a target's prefix, like `host`.
    habits: dict[tuple[str, str], dict[str, Use]] = field(default_factory=dict)
    # For each agent: `first_seen`, `last_seen` and `imported`, as a finding has them.
    extent: dict[str, dict[str, datetime | bool]] = field(default_factory=dict)

    def runs(self, agent: str) -> int:
        return self.samples[agent][Tier.T4].runs if agent in self.samples else 0


def read_profile(database: Database, month: Month) -> Profile:
    sums = ", ".join(
        f"[sum({tier}), sum({tier} * {tier}), sum(n * {tier})] AS sums_{tier}"
        for tier in THRESHOLDS
    )
    counts = ", ".join(f"countIf(risk_tier >= '{tier}') AS {tier}" for tier in THRESHOLDS)
    profile = Profile()
    for row in database.rows(
        f"""
        SELECT agent, count() AS runs, sum(n) AS calls, sum(n * n) AS squares, {sums},
               min(first) AS first_seen, max(last) AS last_seen, min(old) AS imported
        FROM (
            SELECT agent, count() AS n, {counts},
                   min(time) AS first, max(time) AS last, min(imported) AS old
            FROM calls WHERE {IN_MONTH} GROUP BY agent, cityHash64(agent_run_id)
        )
        GROUP BY agent
        """,
        **month.parameters,
    ):
        agent = row["agent"]
        profile.extent[agent] = {k: row[k] for k in ("first_seen", "last_seen", "imported")}
        profile.samples[agent] = {}
        for tier in THRESHOLDS:
            high, *products = row[f"sums_{tier}"]
            sample = Sample(row["runs"], row["calls"], high, row["squares"], *products)
            profile.samples[agent][tier] = sample
    if profile.samples:
        profile.habits = _habits(database, month)
    return profile


def _habits(database: Database, month: Month) -> dict[tuple[str, str], dict[str, Use]]:
    habits: dict[tuple[str, str], dict[str, Use]] = defaultdict(dict)
    for row in database.rows(
        f"""
        SELECT agent, kind,
               if(kind = '', word, replaceRegexpAll(word, {{id:String}}, '*')) AS name,
               max(in_runs) AS runs, max(top) AS tier, min(word) AS example
        FROM (
            SELECT agent, item.1 AS kind, item.2 AS word, uniq(agent_run_id) AS in_runs,
                   max(risk_tier) AS top
            FROM calls ARRAY JOIN arrayPushBack(
                arrayMap(piece -> ({_KIND}, piece), splitByWhitespace(target)),
                ('', CAST(tool_name, 'String'))
            ) AS item
            WHERE {IN_MONTH} AND risk_tier >= 'T3' AND kind NOT IN {{transient:Array(String)}}
            GROUP BY agent, kind, word
        )
        GROUP BY agent, kind, name ORDER BY runs DESC, name LIMIT {MAX_NAMES + 1} BY agent, kind
        """,
        **month.parameters,
        id=_ID,
        transient=_TRANSIENT,
    ):
        use = Use(row["runs"], Tier(row["tier"]), row["example"])
        habits[row["agent"], row["kind"]][row["name"]] = use
    return dict(habits)
