"""The parts of sign-in, put together."""

from collections.abc import MutableMapping

from tierwatch_collector.audit.ledger import Ledger
from tierwatch_collector.auth.tokens import Tokens
from tierwatch_collector.common.loops import Loops
from tierwatch_collector.sign_in.attempts import Attempts
from tierwatch_collector.sign_in.hook_tokens import HookTokenIssuer
from tierwatch_collector.sign_in.provider import Provider
from tierwatch_collector.sign_in.sessions import Sessions
from tierwatch_collector.sign_in.settings import SignInSettings


class SignIn:
    def __init__(
        self,
        settings: SignInSettings,
        ledger: Ledger,
        tokens: Tokens,
        files: MutableMapping[str, bytes],
    ) -> None:
        self._provider = Provider(settings)
        self.sessions = Sessions(settings, self._provider, ledger, files)
        self.attempts = Attempts(self._provider, self.sessions)
        self.hook_tokens = HookTokenIssuer(settings, tokens)

    def start(self, loops: Loops) -> None:
        loops.start("provider", self._provider.probe, every=1)
        loops.start("sessions", self.sessions.recheck, every=5)

    def problems(self) -> list[str]:
        problem = self._provider.problem
        return [f"Sign-in does not work, though tokens do: {problem}."] if problem else []
