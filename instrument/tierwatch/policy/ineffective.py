"""Finds settings that are well formed but could never take effect."""

from collections.abc import Iterable, Iterator
from typing import Any

from tierwatch.policy.document import Location
from tierwatch.policy.globs import Globs
from tierwatch.policy.model import Limits, Policy, TierRule
from tierwatch.vocabulary import ApprovalMode

Finding = tuple[Location, str]


def without_effect(policy: Policy) -> Iterator[Finding]:
    yield from _ineffective_rules(("rules",), policy.rules)
    yield from _ineffective_profiles(policy)
    yield from _ineffective_catalog(policy)
    yield from _ineffective_approvals(policy)
    yield from _ineffective_teams(policy)
    for section in ("sequences", "budgets", "profiles"):
        yield from _names_with_commas((section,), getattr(policy, section))
    for name, agent in policy.agents.items():
        yield from _ineffective_hosts(("agents", name), agent)
        for environment, limits in agent.environments.items():
            yield from _ineffective_hosts(("agents", name, "environments", environment), limits)


def _names_with_commas(location: Location, items: Iterable[object]) -> Iterator[Finding]:
    for index, item in enumerate(items):
        for key in ("tool", "after", "agent", "environment"):
            if any("," in pattern for pattern in getattr(item, key, None) or ()):
                yield (*location, index, key), "write several names as a list, such as [a, b]"


def _ineffective_profiles(policy: Policy) -> Iterator[Finding]:
    for index, profile in enumerate(policy.profiles):
        yield from _ineffective_rules(("profiles", index, "rules"), profile.rules)
        for earlier in policy.profiles[:index]:
            if _covers(earlier.agent, profile.agent) and _covers(
                earlier.environment, profile.environment
            ):
                problem = f"never applies, as {earlier.name} matches first: move it up"
                yield ("profiles", index), problem
                break


def _ineffective_rules(location: Location, rules: tuple[TierRule, ...]) -> Iterator[Finding]:
    yield from _names_with_commas(location, rules)
    unconditional: list[tuple[int, TierRule]] = []
    for index, rule in enumerate(rules):
        for number, earlier in unconditional:
            keys = ("tool", "command", "environment")
            if all(_covers(getattr(earlier, key), getattr(rule, key)) for key in keys):
                problem = f"never applies, as rule {number} matches first: move it up"
                yield (*location, index), problem
                break
        if not rule.when:
            unconditional.append((index + 1, rule))


def _covers(wide: Globs | None, narrow: Globs | None) -> bool:
    if wide is None or narrow is None:
        return wide is None
    # Only `*` is sure to match whatever a wildcard in the other pattern could.
    return not any("?" in pattern or "[" in pattern for pattern in (*wide, *narrow)) and all(
        map(wide.match, narrow)
    )


def _ineffective_catalog(policy: Policy) -> Iterator[Finding]:
    seen = set()
    for index, entry in enumerate(policy.catalog):
        if entry.server_id.lower() in seen:
            yield ("catalog", index), "this server already has an entry"
        seen.add(entry.server_id.lower())
        if "tools" in entry.model_fields_set and not entry.tools:
            yield ("catalog", index, "tools"), "the list is empty, so it would match nothing"
        for name in entry.tools:
            if name.startswith((f"mcp.{entry.server_id}.", f"mcp__{entry.server_id}__")):
                yield ("catalog", index, "tools", name), "give the tool's name without its server"


def _ineffective_approvals(policy: Policy) -> Iterator[Finding]:
    overrides: list[tuple[Location, Any]] = [
        (("rules", index), rule) for index, rule in enumerate(policy.rules)
    ]
    for index, entry in enumerate(policy.catalog):
        overrides += [(("catalog", index, "tools", n), tool) for n, tool in entry.tools.items()]
    for location, item in overrides:
        forbidden = policy.tool_policy.tiers[item.tier].approval is ApprovalMode.FORBIDDEN
        if forbidden and item.approval not in (None, ApprovalMode.FORBIDDEN):
            yield (*location, "approval"), f"{item.tier} is forbidden, so nobody can approve it"


def _ineffective_teams(policy: Policy) -> Iterator[Finding]:
    for name, team in policy.teams.items():
        if any("," in pattern or ";" in pattern for pattern in team.agents):
            yield ("teams", name, "agents"), "write several names as a list, such as [a, b]"
    for name, receiver in policy.alerting.receivers.items():
        for unknown in (each for each in receiver.team if each not in policy.teams):
            known = ", ".join(policy.teams) or "none"
            problem = f"there is no team `{unknown}` (the policy has: {known})"
            yield ("alerting", "receivers", name, "team"), problem


def _ineffective_hosts(location: Location, limits: Limits) -> Iterator[Finding]:
    for host in limits.network or ():
        if "/" in host or "," in host or host.count(":") == 1:
            yield (*location, "network"), f"{host!r} is not one host, such as api.example.com"
