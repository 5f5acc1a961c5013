"""Tokens that a signed-in person gets for the coding agents on their own machine."""

import threading

from tierwatch.api.sign_in import HookTokens
from tierwatch.api.tokens import NewToken
from tierwatch_collector.auth.tokens import Tokens
from tierwatch_collector.common.clock import now
from tierwatch_collector.common.errors import Conflict
from tierwatch_collector.sign_in.settings import SignInSettings

# Every process keeps all tokens in memory, and anyone with a role can ask for these.
_MOST_MACHINES = 20


class HookTokenIssuer:
    """The settings name the agents. If a person could, they could report as any team's agent."""

    def __init__(self, settings: SignInSettings, tokens: Tokens) -> None:
        self._settings, self._tokens = settings, tokens
        self._lock = threading.Lock()

    def issue(self, email: str, machine: str) -> HookTokens:
        """The new tokens replace those that this person had for this machine."""
        name, expires_at = _name(email, machine), now() + self._settings.hook_token_lifetime
        with self._lock:
            others = {
                token.name
                for token in self._tokens.unrevoked()
                if token.created_by == token.user == email and token.name != name
                if token.expires_at and token.expires_at > now()
            }
            if len(others) >= _MOST_MACHINES:
                raise Conflict(
                    f"{email} has tokens for {_MOST_MACHINES} machines already: run "
                    "`tierwatch logout --hooks` on one, or ask an admin to revoke some"
                )
            earlier, by_agent = self._ids(email, machine), {}
            for agent in self._settings.hook_agents:
                request = NewToken(
                    name=name, role="agent", agent=agent, user=email, expires_at=expires_at
                )
                by_agent[agent] = self._tokens.create(request, email).token
            # This comes last, so that a failure above leaves the machine with tokens that work.
            self._tokens.revoke(earlier, email)
        return HookTokens(by_agent=by_agent, expires_at=expires_at)

    def revoke(self, email: str, machine: str) -> None:
        self._tokens.revoke(self._ids(email, machine), email)

    def _ids(self, email: str, machine: str) -> list[str]:
        name = _name(email, machine)
        return [t.id for t in self._tokens.unrevoked() if (t.name, t.created_by) == (name, email)]


def _name(email: str, machine: str) -> str:
    return f"{email}/{machine}"
