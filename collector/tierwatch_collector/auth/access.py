"""Who may do what, on HTTP and gRPC alike."""

import ipaddress
import secrets
from collections.abc import Mapping
from enum import Enum, auto
from typing import Protocol

from tierwatch.api.base import PROXY_HEADERS
from tierwatch.api.sign_in import SESSION_PREFIX
from tierwatch.api.transport import MACHINE_HEADER
from tierwatch_collector.auth.caller import Caller, Role
from tierwatch_collector.auth.token_uses import TokenUses
from tierwatch_collector.auth.tokens import Tokens
from tierwatch_collector.common.errors import Forbidden, Unauthenticated


class Local(Enum):
    """Who holds a permission on loopback without a named token."""

    ANYONE = auto()
    OWNER = auto()
    NOBODY = auto()


class Permission(Enum):
    """Each has a phrase for errors, the roles that hold it, and who holds it on loopback."""

    REPORT = "report calls", (Role.AGENT, Role.ADMIN), Local.ANYONE
    REQUEST = "request an approval", (Role.AGENT, Role.APPROVER, Role.ADMIN), Local.ANYONE
    # This covers what an agent needs for its work: the policy, and records it knows the id of.
    FOLLOW = "read this", tuple(Role), Local.ANYONE
    # A route with this permission shows an agent's token only that agent's records.
    READ_OWN = "read this", tuple(Role), Local.OWNER
    READ = "read the audit trail", tuple(role for role in Role if role != Role.AGENT), Local.OWNER
    # An agent often has the owner's shell, and so the owner's token. These need a person's name.
    DECIDE = "make a decision", (Role.APPROVER, Role.ADMIN), Local.NOBODY
    ADMINISTER = "do this", (Role.ADMIN,), Local.NOBODY


class People(Protocol):
    """Those who signed in with the identity provider. Each method raises if it finds nobody."""

    def holder_of(self, token: str) -> Caller: ...

    def person(self, email: str) -> Caller: ...


class Access:
    def __init__(self, tokens: Tokens, uses: TokenUses, owner_token: str | None) -> None:
        """If `owner_token` is None, every request needs a named token or a session."""
        self.trusts_loopback = owner_token is not None
        # The `control` process sets this, if it has an identity provider.
        self.people: People | None = None
        self._tokens, self._uses, self._owner_token = tokens, uses, owner_token

    def identify(self, headers: Mapping[str, str]) -> Caller:
        """`headers` has its names in lower case."""
        is_owner = False
        if headers.get("authorization"):
            token = bearer_token(headers)
            if self.people and token.startswith(SESSION_PREFIX):
                return self.people.holder_of(token)
            is_owner = bool(token) and secrets.compare_digest(token, self._owner_token or "")
            if not is_owner:
                return self._named(token, headers.get(MACHINE_HEADER, ""))
        # A proxy on this host would make every remote caller a local one.
        if not self.trusts_loopback or not PROXY_HEADERS.isdisjoint(headers):
            raise Unauthenticated("this server needs a token: see `tierwatch token create`")
        return Caller(is_owner=is_owner)

    def _named(self, secret: str, machine: str) -> Caller:
        token = self._tokens.authenticate(secret)
        self._uses.record(token.id, machine)
        return Caller.for_token(token, people_sign_in=self.people is not None)

    def decider(self, name: str) -> Caller:
        """The caller of this name, for a decision in a chat that has proved who they are."""
        _, roles, _ = Permission.DECIDE.value
        callers = (
            [self.people.person(name)] if self.people and "@" in name else self._tokens_of(name)
        )
        if not callers:
            raise Unauthenticated(f"tierwatch does not know {name}: ask an admin for a token")
        if caller := next((each for each in callers if each.role in roles), None):
            return caller
        raise Forbidden(f"{name} has the role {callers[0].role}, which cannot decide")

    def _tokens_of(self, name: str) -> list[Caller]:
        return [
            Caller.for_token(token, people_sign_in=self.people is not None)
            for token in self._tokens.unrevoked()
            if token.name == name and not token.has_expired
        ]

    def check(self, headers: Mapping[str, str], permission: Permission) -> Caller:
        action, roles, local = permission.value
        caller = self.identify(headers)
        is_let_in = local is Local.ANYONE or (local is Local.OWNER and caller.is_owner)
        if caller.role in roles or (caller.role is None and is_let_in):
            return caller
        if caller.email:
            raise Forbidden(
                f"{caller.name} is signed in as {caller.role}; to {action}, "
                f"you need the role {' or '.join(role for role in roles if role != Role.AGENT)}"
            )
        needed = f"a token with the role {' or '.join(roles)}"
        if caller.role is None:
            raise Unauthenticated(f"to {action}, send {needed}: see `tierwatch token create`")
        raise Forbidden(f"{caller.name} has the role {caller.role}; to {action}, use {needed}")


def bearer_token(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" and token.isascii() else ""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
