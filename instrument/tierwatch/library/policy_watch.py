"""Keeps the server's policy up to date, from a background thread."""

import json
import logging
import threading
from pathlib import Path

from tierwatch.api.policy_cache import PolicyCache, ServedPolicy
from tierwatch.api.transport import Transport, TransportError
from tierwatch.decision.active_policies import active_policies
from tierwatch.decision.assessor import Assessor
from tierwatch.decision.context import Policies
from tierwatch.library.settings import Settings
from tierwatch.policy.model import Policy
from tierwatch.vocabulary import Mode

log = logging.getLogger("tierwatch")

REFRESH_SECONDS = 3.0
FETCH_TIMEOUT = 3.0

_RETRY_SECONDS = 1.0
_DEFAULT_POLICY = Policy.model_validate({})


class PolicyWatch:
    def __init__(self, settings: Settings) -> None:
        """Start with the caller's own policy, or the default one, until `follow` is called."""
        self._settings = settings
        policy = settings.policy or _DEFAULT_POLICY
        only = Assessor(policy, environment=settings.environment, workspace=settings.workspace)
        self.current = Policies(only, only)
        self.version = ""
        # This is set after the first request to the server, even if that request failed.
        self.asked = threading.Event()
        self.asked.set()
        self._stopped = threading.Event()
        self._adopting = threading.Lock()
        self._cache: PolicyCache | None = None
        self._served: ServedPolicy | None = None

    def follow(self, transport: Transport, folder: Path) -> None:
        self._cache = PolicyCache(transport, folder)
        self.asked.clear()
        # Start from the cached policy, so that an outage does not lift its limits or its redaction.
        self._adopt(self._cache.recall())
        self.start()

    def start(self) -> None:
        """Start the thread. A forked child calls this too, to get a new thread and new locks."""
        if self._cache is None or self._stopped.is_set():
            return
        was_asked, self.asked = self.asked.is_set(), threading.Event()
        if was_asked:
            self.asked.set()
        self._stopped, self._adopting = threading.Event(), threading.Lock()
        try:
            threading.Thread(target=self._watch, name="tierwatch-policy", daemon=True).start()
        except RuntimeError:  # From Python 3.12, no thread can start while the interpreter exits.
            self.stop()
            self._watch()

    def await_first_answer(self) -> None:
        self.asked.wait(2 * FETCH_TIMEOUT)

    def stop(self) -> None:
        self._stopped.set()

    def refresh(self) -> None:
        if self._cache is None:
            return
        try:
            served = self._cache.fetch(FETCH_TIMEOUT)
        except TransportError as error:
            enforcing_blind = self._settings.mode is Mode.ENFORCE and not self.asked.is_set()
            level = logging.WARNING if enforcing_blind else logging.DEBUG
            log.log(level, "tierwatch could not fetch the server's policy: %s", error)
            return
        with self._adopting:
            if served != self._served:
                self._adopt(served)

    def _watch(self) -> None:
        while True:
            try:
                self.refresh()
            finally:
                self.asked.set()
            if self._stopped.wait(REFRESH_SECONDS if self.version else _RETRY_SECONDS):
                return

    def _adopt(self, served: ServedPolicy | None) -> None:
        self.current = active_policies(
            self._settings.policy,
            served,
            lambda text: Policy.model_validate(json.loads(text)),
            environment=self._settings.environment,
            workspace=self._settings.workspace,
            fallback=self.current.ours.policy,
        )
        self._served, self.version = served, "" if served is None else served.version
