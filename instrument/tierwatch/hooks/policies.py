"""The policies that hold for a call, read from snapshots: pydantic loads only after a change."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tierwatch.api.policy_cache import PolicyCache, ServedPolicy
from tierwatch.api.transport import Transport, TransportError
from tierwatch.decision.active_policies import active_policies
from tierwatch.decision.context import Policies
from tierwatch.hooks.options import HookOptions, variable
from tierwatch.hooks.project import is_manifest, local_files
from tierwatch.hooks.state import HookState
from tierwatch.policy import snapshot

if TYPE_CHECKING:
    from tierwatch.policy.model import Policy, Zones

_FETCH_TIMEOUT = 1.5
# After a fetch has timed out, only the background process tries again for this long.
_STALL_SECONDS = 60.0


class LocalRules(NamedTuple):
    policy: Policy | None
    # A manifest adds its zones to whatever policy holds, and replaces none.
    manifests: list[Zones]
    files: list[Path]
    problem: str


def local_rules(given: Path | None, root: Path, state: HookState) -> LocalRules:
    files = local_files(given, root)
    own, manifests, sources, problem = None, [], files.copy(), ""
    for file in files:
        cache = state.path("file", str(file))
        try:
            policy = snapshot.cached_policy(file, cache)
        except ValueError as error:
            problem = f"the policy does not load: {error}"
            continue
        sources += snapshot.sources(cache)
        if policy.zones is not None and is_manifest(file):
            manifests.append(policy.zones)
        else:
            own = policy
    return LocalRules(own, manifests, sources, problem)


class HookMode:
    """Whether the hook enforces: by its own option, or because a policy said so.

    What the policy last said is saved, so that a failure to read it does not lift enforcing.
    """

    def __init__(
        self, options: HookOptions, state: HookState, on_change: Callable[[bool], object]
    ) -> None:
        self._by_option, self._state, self._on_change = options.enforcing, state, on_change
        self._key = "enforcing", options.agent, variable("ENVIRONMENT"), str(options.policy)
        self.enforcing = options.enforcing or bool(state.read(*self._key))
        on_change(self.enforcing)

    def follow_policy(self, demanded: bool) -> None:
        if not self._by_option and demanded != self.enforcing:
            self.enforcing = demanded
            self._on_change(demanded)
            self._state.write(demanded, *self._key)


class ServerPolicy:
    def __init__(self, transport: Transport, spool: Path, state: HookState) -> None:
        self._cache = PolicyCache(transport, spool)
        self._state = state
        self.is_current = False

    @property
    def agent(self) -> str:
        """A token's agent has that agent's limits, whatever the hook was told to call it."""
        return "" if self._served is None else self._served.agent

    def fetch_unless_stalled(self) -> None:
        if not 0 <= time.time() - (self._state.read("stalled") or 0) < _STALL_SECONDS:
            self.fetch()

    def fetch(self) -> None:
        try:
            self._served, self.is_current = self._cache.fetch(_FETCH_TIMEOUT), True
        except TransportError as error:
            if isinstance(error.__cause__, TimeoutError):
                self._state.write(time.time(), "stalled")
        else:
            self._state.take("stalled")

    def save_snapshot(self) -> None:
        with suppress(ValueError):  # This release cannot read the policy.
            if self._served is not None:
                self._parsed(self._served.text)

    def together_with(self, own: Policy | None, root: Path) -> Policies:
        environment = variable("ENVIRONMENT")
        return active_policies(
            own, self._served, self._parsed, environment=environment, workspace=str(root)
        )

    @cached_property
    def _served(self) -> ServedPolicy | None:
        return self._cache.recall()

    def _parsed(self, text: str) -> Policy:
        cache = self._state.path("policy", text)
        if (policy := snapshot.load(cache)) is None:
            from tierwatch.policy.model import Policy

            policy = Policy.model_validate(json.loads(text))
            with suppress(OSError):
                snapshot.save(policy, cache)
        return policy
