"""The part of the policy that a caller is given."""

from tierwatch.policy.alerting import Alerting
from tierwatch.policy.globs import Globs
from tierwatch.policy.model import Policy
from tierwatch_collector.auth.scope import Scope


def excerpt(policy: Policy, scope: Scope) -> Policy:
    """Leaves out what concerns other agents, and decides the caller's calls as the whole does."""
    if scope.sees_all and not scope.caller.agent:
        return policy
    part = policy.model_copy(update={"teams": scope.teams, "alerting": Alerting()})
    if scope.caller.role is None:
        # A caller with no token names its agent only when it makes a call.
        return part
    names = [pattern for team in scope.teams.values() for pattern in team.agents]

    def is_relevant(pattern: str) -> bool:
        if scope.caller.agent:
            return pattern == scope.caller.agent or Globs([pattern]).match(scope.caller.agent)
        return scope.sees(pattern) or any(map(Globs([pattern]).match, names))

    profiles = []
    for profile in policy.profiles:
        if profile.agent is None:
            profiles.append(profile)
        elif patterns := Globs(filter(is_relevant, profile.agent)):
            profiles.append(profile.model_copy(update={"agent": patterns}))
    agents = {name: entry for name, entry in policy.agents.items() if is_relevant(name)}
    return part.model_copy(update={"agents": agents, "profiles": tuple(profiles)})
