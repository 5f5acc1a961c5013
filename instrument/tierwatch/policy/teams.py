"""The `teams` section of the policy: who owns which agents."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import PlainValidator

from tierwatch.policy.fields import PolicySection, SomePatterns, one_or_more

GROUP_PREFIX = "group:"
# The server puts this before the name of a team's agent, if the sender could not prove that name.
UNVERIFIED_PREFIX = "unverified:"


def _one_name(entry: Any) -> str:
    """A misspelt entry would match nobody, and so leave a team without an approver in silence."""
    if not isinstance(entry, str):
        raise ValueError("expected a name. Write a group as group:NAME, no space after the colon")
    entry = entry.strip()
    if group := re.fullmatch(r"group\s*:\s*(.*)", entry, re.IGNORECASE | re.DOTALL):
        if not group[1]:
            raise ValueError("expected the group's name after `group:`")
        return GROUP_PREFIX + group[1]
    if not entry:
        raise ValueError("expected a token's name, an e-mail address or group:NAME")
    if re.search(r"[,;]|@.*\s|\s.*@", entry):
        raise ValueError("write each name by itself, in a list such as [a, b]")
    if "*" in entry:
        raise ValueError("a name is not a pattern: for many people, write group:NAME")
    return str(entry)


Person = Annotated[str, PlainValidator(_one_name, json_schema_input_type=str)]
People = Annotated[tuple[Person, ...], one_or_more(str)]


class Team(PolicySection):
    agents: SomePatterns
    """The names of the agents that the team owns, or patterns for them."""
    members: People = ()
    """Who sees these agents: tokens' names, people's e-mail addresses, and `group:NAME`."""
    approvers: People = ()
    """Who decides for these agents. They are members too, and need the role approver or admin."""
    business_owner: str = ""
    """Filled into each request for approval that names no business owner."""


def owners(teams: Mapping[str, Team], agent: str) -> dict[str, Team]:
    """The teams that own the agent, in the policy's order. There may be none, or several."""
    if not agent or agent.startswith(UNVERIFIED_PREFIX):
        return {}
    return {name: team for name, team in teams.items() if team.agents.match(agent)}
