"""Finds the calls that a change of policy can affect. The backtest skips all other calls."""

from typing import Any

from tierwatch.classifier import catalog
from tierwatch.classifier.names import split_tool_name
from tierwatch.classifier.tools import may_run_commands
from tierwatch.policy.model import CatalogTool, Policy, TierRule
from tierwatch.redaction import was_altered

_SHORTENED = "[shortened by "


def rules_for(tool_name: str, policy: Policy) -> list[TierRule]:
    server, tool = split_tool_name(tool_name)
    return [
        rule
        for rule in policy.rules
        if (not rule.tool or rule.tool.match(tool_name) or rule.tool.match(tool))
        and (not rule.command or may_run_commands(server, tool))
    ]


def is_unconditional(rule: TierRule) -> bool:
    return not (rule.when or rule.command or rule.environment)


def catalog_tool(tool_name: str, policy: Policy) -> CatalogTool | None:
    return catalog.catalog_tool(policy, *split_tool_name(tool_name))


def stated_for(tool_name: str, policy: Policy) -> TierRule | CatalogTool | None:
    """What gives the tool's calls their tier, when no narrower rule does."""
    general = filter(is_unconditional, rules_for(tool_name, policy))
    return next(general, None) or catalog_tool(tool_name, policy)


def may_differ(tool_name: str, old: Policy, new: Policy, *, tiers_only: bool) -> bool:
    def relevant_parts(policy: Policy) -> list[object]:
        own = [rules_for(tool_name, policy), catalog_tool(tool_name, policy)]
        limits = [] if tiers_only else [policy.tool_policy, policy.zones, policy.agents]
        return [*own, policy.production, policy.personal_data, policy.profiles, *limits]

    return relevant_parts(old) != relevant_parts(new)


def ignores_arguments(tool_name: str, policy: Policy, *, tiers_only: bool) -> bool:
    """Whether the policy treats all of the tool's calls alike, whatever their arguments."""
    stated = stated_for(tool_name, policy)
    if stated is None or policy.personal_data or policy.profiles:
        return False
    rules = rules_for(tool_name, policy)
    if any(rule.when or rule.command for rule in rules):
        return False
    limits = [
        each for agent in policy.agents.values() for each in (agent, *agent.environments.values())
    ]
    return tiers_only or not (
        policy.zones
        or any(policy.tool_policy.tiers[each.tier].constraints for each in (stated, *rules))
        or any(each.operations is not None or each.network is not None for each in limits)
    )


def tests_what_was_removed(tool_name: str, arguments: Any, old: Policy, new: Policy) -> bool:
    """Whether a rule that was added or changed looks at something that is no longer stored."""
    given = arguments if isinstance(arguments, dict) else {}

    def tests_it(rule: TierRule) -> bool:
        tested = (given.get(key.partition(".")[0], "") for key in rule.when)
        cut_short = bool(rule.command) and _SHORTENED in str(given.get("command", ""))
        return cut_short or any(was_altered(str(value)) for value in tested)

    return any(tests_it(rule) and rule not in old.rules for rule in rules_for(tool_name, new))
