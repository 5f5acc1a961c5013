"""Finds the policy that holds for one agent in one environment.

Example: with the profile `{name: laptops, agent: codex, tool_policy: {accept_attested: true}}`,
`policy_for(policy, "codex", "")` accepts attested answers, and is otherwise the same policy.
This works on a snapshot too, so it must not use pydantic's methods.
"""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from tierwatch.policy.model import Policy, Profile

_Section = TypeVar("_Section")


def profile_for(policy: Policy, agent: str, environment: str) -> Profile | None:
    for profile in policy.profiles:
        if (profile.agent is None or profile.agent.match(agent)) and (
            profile.environment is None or profile.environment.match(environment)
        ):
            return profile
    return None


def with_profile(policy: Policy, profile: Profile | None) -> Policy:
    """The policy as the profile changes it. The result has no profiles of its own."""
    if profile is None:
        return policy
    changes = {key: value for key, value in vars(profile.tool_policy).items() if value is not None}
    changes["tiers"] = policy.tool_policy.tiers | profile.tool_policy.tiers
    return _changed(
        policy,
        mode=profile.mode or policy.mode,
        tool_policy=_changed(policy.tool_policy, **changes),
        rules=(*profile.rules, *policy.rules),
        profiles=(),
    )


def policy_for(policy: Policy, agent: str, environment: str) -> Policy:
    return with_profile(policy, profile_for(policy, agent, environment))


def _changed(section: _Section, **changes: Any) -> _Section:
    changed = copy(section)
    vars(changed).update(changes)
    return changed
