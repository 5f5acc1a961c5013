"""A sign-in, from sending a person to the provider until they come back with a code.

1. `start` gives the provider's URL and an `attempt`, which holds the nonce and the PKCE verifier
   in encrypted form. The browser or the command keeps the attempt, and the server keeps nothing.
2. The provider sends the browser to the dashboard with a `code` and the `state`.
3. `finish` takes all three. So a code is of use only to whoever started that sign-in, and once.
"""

import json
import secrets
import threading

from cryptography.fernet import Fernet, InvalidToken

from tierwatch.api.sign_in import (
    ATTEMPT_SECONDS,
    NewSession,
    SignInAnswer,
    SignInRequest,
    StartedSignIn,
    new_state,
)
from tierwatch_collector.common.clock import now
from tierwatch_collector.common.errors import Forbidden
from tierwatch_collector.sign_in.provider import Provider
from tierwatch_collector.sign_in.sessions import Sessions


class Attempts:
    def __init__(self, provider: Provider, sessions: Sessions) -> None:
        self._provider, self._sessions = provider, sessions
        self._cipher = Fernet(Fernet.generate_key())
        self._lock = threading.Lock()
        # The time at which each state was used.
        self._used: dict[str, int] = {}

    def start(self, request: SignInRequest) -> StartedSignIn:
        state = new_state(request.loopback_port)
        sent = self._provider.authorization_request(state)
        url = sent.pop("url")
        kept = json.dumps(sent | {"read_only": request.read_only}).encode()
        attempt = self._cipher.encrypt_at_time(kept, _seconds()).decode()
        return StartedSignIn(url=url, state=state, attempt=attempt)

    def finish(self, answer: SignInAnswer) -> NewSession:
        try:
            kept = json.loads(
                self._cipher.decrypt_at_time(answer.attempt, ATTEMPT_SECONDS, _seconds())
            )
        except (InvalidToken, ValueError):
            raise Forbidden("this sign-in took too long, or did not start here") from None
        if not secrets.compare_digest(kept["state"], answer.state):
            raise Forbidden("this answer belongs to another sign-in")
        self._use_once(answer.state)
        identity = self._provider.redeem(answer.code, kept["nonce"], kept["code_verifier"])
        return self._sessions.open(identity, read_only=kept["read_only"])

    def _use_once(self, state: str) -> None:
        """A provider that sees a code twice revokes its tokens, which would end the session."""
        with self._lock:
            oldest = _seconds() - ATTEMPT_SECONDS
            while self._used and self._used[first := next(iter(self._used))] < oldest:
                del self._used[first]
            if state in self._used:
                raise Forbidden("this sign-in was already used")
            self._used[state] = _seconds()


def _seconds() -> int:
    return int(now().timestamp())
