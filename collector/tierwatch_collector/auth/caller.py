"""Who is calling: a person who signed in, the holder of a token, or someone on loopback."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from tierwatch.api.tokens import TokenGrant
from tierwatch.policy.teams import GROUP_PREFIX

_TOKEN_PREFIX = "token:"


class Role(StrEnum):
    AGENT = "agent"
    VIEWER = "viewer"
    # An auditor reads what every team does, and changes nothing.
    AUDITOR = "auditor"
    APPROVER = "approver"
    ADMIN = "admin"


@dataclass(frozen=True)
class Caller:
    # The ledger records this name. The name and the role are empty for a loopback caller with no
    # token or the owner's token.
    name: str = ""
    role: Role | None = None
    is_owner: bool = False
    # Only a person who signed in has these three. The identity provider states them.
    email: str = ""
    login: str = ""
    groups: frozenset[str] = frozenset()
    # Only a token has these three: the only agent, user and environment that it may speak for.
    agent: str = ""
    user: str = ""
    environment: str = ""

    @classmethod
    def for_person(cls, email: str, role: Role, login: str, groups: frozenset[str]) -> "Caller":
        return cls(email, role, email=email, login=login, groups=groups)

    @classmethod
    def for_token(cls, token: TokenGrant, *, people_sign_in: bool) -> "Caller":
        """A token whose name looks like a group's or a person's is known as `token:NAME`."""
        name, role = token.name, Role(token.role)
        is_reserved = name.casefold().startswith((GROUP_PREFIX, _TOKEN_PREFIX))
        is_ambiguous = is_reserved or (people_sign_in and "@" in name)
        return cls(
            _TOKEN_PREFIX + name if is_ambiguous else name,
            role,
            agent=(token.agent or name) if role is Role.AGENT else "",
            user=token.user,
            environment=token.environment,
        )

    @property
    def bindings(self) -> dict[str, Any]:
        """The user and environment of an agent's token. They replace what its requests say."""
        bound = {"user": self.user, "environment": self.environment}
        return {name: value for name, value in bound.items() if value and self.agent}

    def is_named(self, entry: str) -> bool:
        """Whether an entry in one of the policy's lists of names means this caller."""
        if entry.startswith(GROUP_PREFIX):
            return entry.removeprefix(GROUP_PREFIX) in self.groups
        return entry.lower() == self.email if self.email else entry == self.name != ""

    @property
    def aliases(self) -> frozenset[str]:
        """Every name that may stand for this caller as the user on a call.

        Another person may share some of them, so use them to refuse and never to grant.
        """
        names = {self.name, self.name.removeprefix(_TOKEN_PREFIX), self.login, self.user}
        # A coding agent reports the login of the laptop, which is often the start of an address.
        names |= {name.partition("@")[0] for name in (self.email, self.login, self.user)}
        return frozenset(names - {""})
