"""What a caller may see and decide under the policy's `teams`. No other module has these rules.

For example, the team `payments` owns `refund-*`, and Kim is one of its members:

    scope = Scope(kim, teams)
    scope.sees("refund-eu")                            # True
    scope.sees("search-bot")                           # False
    scope.sees("search-bot", user="kim@example.com")   # True, since the call was made for her
    scope.restrict(database).rows("SELECT count() FROM calls")  # Counts only those calls.

A route asks for the scope through `api/callers.py`. A route that does not is refused to Kim.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from clickhouse_connect.driver.binding import format_str

from tierwatch.policy.globs import Globs
from tierwatch.policy.teams import UNVERIFIED_PREFIX, Team, owners
from tierwatch.pseudonyms import person_prefix, same_person
from tierwatch_collector.auth.caller import Caller, Role
from tierwatch_collector.common.errors import Forbidden, Unauthenticated
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.patterns import as_re2

# A limited caller finds every other table empty, and so a new table is hidden until it is listed.
_TABLES_BY_AGENT = ("alert_revisions", "losses", "spans")
_TABLES_BY_AGENT_OR_USER = ("call_revisions", "changes", "run_events", "usage_revisions")
# This index has no agent. Queries use it to narrow their period, and must not show its rows.
_RUN_INDEX = "runs"


@dataclass(frozen=True)
class Scope:
    caller: Caller
    all_teams: Mapping[str, Team]
    # Gives the agents that have been given a token. Only a caller with no token needs this.
    agents_with_tokens: Callable[[], Iterable[str]] = tuple

    @property
    def sees_all(self) -> bool:
        """Whether no team is hidden. The server's owner can read the data folder anyway."""
        is_exempt = self.caller.is_owner or self.caller.role in (Role.ADMIN, Role.AUDITOR)
        return is_exempt or not self.all_teams

    @cached_property
    def teams(self) -> dict[str, Team]:
        """The teams that name the caller. An agent's token is never a member of one."""
        return {
            name: team
            for name, team in self.all_teams.items()
            if not self.caller.agent
            and any(map(self.caller.is_named, (*team.members, *team.approvers)))
        }

    def sees(self, agent: str, user: str = "") -> bool:
        """Pass `user` for a call or an approval, which the person it was made for may see too."""
        if self.caller.agent:
            # One agent, such as `claude-code`, may run for everybody, with a token for each person.
            is_for_another = user and self._person and not same_person(user, self._person)
            return agent == self.caller.agent and not is_for_another
        if self.sees_all:
            return True
        if self.caller.role is None:
            return not self.needs_token(agent)
        is_own = bool(self._person and user) and same_person(user, self._person)
        return is_own or bool(owners(self.teams, agent))

    def owns(self, teams: Iterable[str]) -> bool:
        """Whether something that belongs to these teams, such as a receiver, is the caller's."""
        return self.sees_all or not self.teams.keys().isdisjoint(teams)

    def restrict(self, database: Database) -> Database:
        """The database with only the rows that `sees` accepts, whatever the query."""
        if self.sees_all and not self.caller.agent:
            return database
        by_agent = by_agent_or_user = self._agents_sql()
        if self._person and self.caller.agent:
            by_agent_or_user += f" AND (user = '' OR {_made_for_sql(self._person)})"
        elif self._person:
            by_agent_or_user += f" OR {_made_for_sql(self._person)}"
        return database.restricted(
            dict.fromkeys(_TABLES_BY_AGENT, by_agent)
            | dict.fromkeys(_TABLES_BY_AGENT_OR_USER, by_agent_or_user)
            | {_RUN_INDEX: "true"}
        )

    def require_all(self) -> None:
        if not self.sees_all:
            raise Forbidden(
                f"this covers every team, and {self.caller.name or 'a caller with no token'} "
                "does not see them all. Ask an admin, or an auditor if it only needs reading"
            )

    def may_decide(self, agent: str) -> bool:
        """The approvers of every owning team decide. If there are none, the admins do."""
        if self.caller.role not in (Role.APPROVER, Role.ADMIN):
            return False
        if approvers := self.approvers(agent):
            return any(map(self.caller.is_named, approvers))
        return self.sees_all

    def approvers(self, agent: str) -> list[str]:
        teams = owners(self.all_teams, agent).values()
        return list(dict.fromkeys(name for team in teams for name in team.approvers))

    def who_decides(self, agent: str) -> str:
        """A phrase for messages. It names no team that the caller may not see."""
        if not self.all_teams:
            return "an approver or an admin"
        if not self.sees(agent):
            return "an approver of the team that owns the agent"
        teams = owners(self.all_teams, agent)
        if deciding := [name for name, team in teams.items() if team.approvers]:
            shown = [name for name in deciding if self.sees_all or name in self.teams]
            others = ["another team that owns it"] * (len(shown) < len(deciding))
            listed = (f"the team {name} ({', '.join(teams[name].approvers)})" for name in shown)
            return f"an approver of {' or of '.join([*listed, *others])}"
        why = "its team names no approver" if teams else "no team owns it"
        return f"an admin, since {why}"

    def require_decider(self, agent: str, in_name_of: str = "") -> None:
        """An admin's token may record another person's decision, if that person may decide."""
        scope = self
        if in_name_of not in ("", self.caller.name) and self.approvers(agent):
            email = in_name_of.lower() if "@" in in_name_of else ""
            scope = replace(self, caller=Caller(in_name_of, Role.APPROVER, email=email))
        if not scope.may_decide(agent):
            raise Forbidden(
                f"{scope.caller.name} may not decide for {agent or 'several agents'}: "
                f"that is for {self.who_decides(agent)}"
            )

    def needs_token(self, agent: str) -> bool:
        """Whether the caller has no token, and names an agent of a team whose agents have some.

        Otherwise an agent on the server's machine could leave out its token and pass for another.
        """
        return self.caller.role is None and bool(owners(self._teams_with_tokens, agent))

    def require_speaker(self, agent: str) -> None:
        """Checks that the caller may ask the gate, or file a request, in this agent's name."""
        if self.needs_token(agent):
            raise Unauthenticated(
                f"{agent} belongs to a team whose agents have tokens, so send its token"
            )
        if self.caller.agent not in ("", agent):
            raise Forbidden(f"the token of {self.caller.agent} cannot speak for another agent")
        if not self.sees(agent):
            raise Forbidden(f"{self.caller.name} is in no team that owns {agent}")

    @property
    def _person(self) -> str:
        return self.caller.email or self.caller.user

    @cached_property
    def _teams_with_tokens(self) -> dict[str, Team]:
        agents = set(self.agents_with_tokens()) if self.all_teams else ()
        return {n: team for agent in agents for n, team in owners(self.all_teams, agent).items()}

    def _agents_sql(self) -> str:
        if self.caller.agent:
            return f"agent = {format_str(self.caller.agent)}"
        if self.caller.role is None:
            return f"NOT ({_owned_sql(self._teams_with_tokens)})"
        return _owned_sql(self.teams)


def _made_for_sql(person: str) -> str:
    """The same as `same_person`, in SQL."""
    return (
        f"lowerUTF8(user) = {format_str(person.lower())}"
        f" OR startsWith(user, {format_str(person_prefix(person))})"
    )


def _owned_sql(teams: Mapping[str, Team]) -> str:
    """The same as `owners`, in SQL."""
    if not (patterns := Globs(pattern for team in teams.values() for pattern in team.agents)):
        return "false"
    return (
        f"(match(agent, {format_str(as_re2(patterns))}) AND agent != ''"
        f" AND NOT startsWith(agent, {format_str(UNVERIFIED_PREFIX)}))"
    )
