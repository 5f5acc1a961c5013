"""Drift in tools: an agent began to use a risky tool or target that is new to it.

For example, an agent's only T3 tools for six months were `git_push` and `open_pr`, each in many
runs. This month it uses `deploy` in three runs, which is flagged. One run would only be listed.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

from tierwatch.api.drift import Drift
from tierwatch.vocabulary import Tier
from tierwatch_alerts.drift.months import Month
from tierwatch_alerts.drift.profiles import MAX_NAMES, TOOL, Profile, Use
from tierwatch_alerts.drift.usage import MIN_RUNS
from tierwatch_collector.interface import Horizon

MONTHS_REMEMBERED = 6
# A tool or target that fewer runs used may be rare, and not new.
_HABIT_RUNS = 3
_ALPHA = 0.001


class Novelty(NamedTuple):
    drift: Drift
    flagged: bool


def months_needed(month: Month) -> list[Month]:
    """The month itself, then those before it."""
    return [month - back for back in range(MONTHS_REMEMBERED + 1)]


def reads_expired(month: Month, expired: Horizon | None) -> bool:
    """Whether retention has deleted part of the month, or of the months it is compared with."""
    # Data expires by UTC months, which begin some hours apart from the policy's.
    start = months_needed(month)[-1].start + timedelta(days=1)
    return expired is not None and start < expired.before


def novelties(profiles: Sequence[Profile], month: Month, *, final: bool) -> Iterator[Novelty]:
    """`profiles` matches `months_needed(month)`. Agents with few past runs are skipped."""
    current, *past = profiles
    for (agent, kind), uses in sorted(current.habits.items()):
        past_runs = sum(profile.runs(agent) for profile in past)
        if past_runs < MIN_RUNS:
            continue
        earlier = [profile.habits.get((agent, kind), {}) for profile in past]
        known: Counter[str] = Counter()
        for habits in earlier:
            known.update({name: use.runs for name, use in habits.items()})
        # If the agent's past has rare names, then new names are normal for it and need more
        # evidence.
        predictable = min(known.values(), default=_HABIT_RUNS) >= _HABIT_RUNS
        if kind != TOOL and not (predictable and max(map(len, [uses, *earlier])) <= MAX_NAMES):
            continue
        if kind != TOOL and not known and _has_new_tool(agent, profiles):
            continue  # The new tool is reported, and it explains the new targets.
        this_month = current.runs(agent) / (current.runs(agent) + past_runs)
        for name, use in uses.items():
            if name not in known:
                beyond_chance = final and this_month**use.runs < _ALPHA / len(uses)
                flagged = use.runs >= _HABIT_RUNS and (predictable or beyond_chance)
                yield Novelty(_drift(agent, kind, use, month), flagged)


def _has_new_tool(agent: str, profiles: Sequence[Profile]) -> bool:
    current, *past = (profile.habits.get((agent, TOOL), {}) for profile in profiles)
    return bool(set(current).difference(*past))


def _drift(agent: str, kind: str, use: Use, month: Month) -> Drift:
    name, is_tool = use.example, kind == TOOL
    narrower = {"tool_name" if is_tool else "search": name}
    return Drift(
        agent=agent,
        kind="tools",
        change="new_tool" if is_tool else "new_target",
        tool_name=name if is_tool else "",
        target="" if is_tool else name,
        summary=f"{agent} {'used' if is_tool else 'acted on'} {name} at {use.tier} in "
        f"{use.runs:,} run{'s' * (use.runs != 1)} in {month}, "
        f"and not at T3 or above in the {MONTHS_REMEMBERED} months before",
        filter=month.filter(agent=agent, min_tier=Tier.T3, **narrower),
    )
