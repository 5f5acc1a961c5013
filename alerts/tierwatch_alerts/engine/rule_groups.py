"""Decides when a lane's rules have a round, and keeps the lane's place."""

import math
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from tierwatch.policy.model import Policy
from tierwatch_alerts.engine.context import EvalContext
from tierwatch_alerts.engine.rule import TOTALS, Rule, RuleGroup
from tierwatch_alerts.engine.store import AlertStore
from tierwatch_collector.common.clock import now
from tierwatch_collector.control import Control
from tierwatch_collector.store.cursors import Cursors


class RuleGroupRunner:
    """Its times are by the monotonic clock."""

    def __init__(
        self, lane: RuleGroup, rules: Sequence[Rule], control: Control, book: AlertStore
    ) -> None:
        self.rules = rules
        self.wake, self.had_round = threading.Event(), threading.Event()
        # The rules have seen all that was acknowledged before this.
        self.judged_at = time.monotonic()
        self._lane = lane
        self._control = control
        self._book = book
        self._cursors = Cursors(control.database, f"rules.{lane.name}", save_every=60)
        self._lock = threading.Lock()
        self._policy_seen: Policy | None = None
        self._called_at = self._looked_at = self._rested_at = self._ripe_at = -math.inf

    @property
    def is_behind(self) -> bool:
        return self._cursors["revision"] < self._control.call_builder.revision

    def end_rest(self) -> None:
        self._rested_at = -math.inf
        self.wake.set()

    def look_now(self) -> None:
        """Something other than a span may have given the rules work."""
        self._called_at = time.monotonic()
        self.wake.set()

    def run_when_due(self) -> None:
        # A step that woke us counts as done only a moment later.
        with self._control.call_builder.paused():
            at = time.monotonic()
        if at >= max(self._rested_at, self._ripe_at) or self._must_look() or not self.is_behind:
            self.run()

    def run(self) -> None:
        """Has a round, unless nothing can have changed."""
        lane = self._lane
        with self._lock:
            began, settled_at = time.monotonic(), self._control.call_builder.watermark
            if is_due := self.is_behind or self._must_look():
                self._have_round()
                ended = time.monotonic()
                self._looked_at = began
                self._rested_at = ended + min((ended - began) / lane.share, lane.longest_rest)
            self.judged_at = settled_at
        if is_due:
            self.had_round.set()

    def _must_look(self) -> bool:
        policy = self._control.policies.current.policy
        # A new price changes the totals of usage that is already stored.
        if policy is not self._policy_seen and self._lane is TOTALS:
            return True
        waits = (rule.idle_every(policy) for rule in self.rules if rule.idle_every)
        waited = time.monotonic() - self._looked_at
        return self._called_at > self._looked_at or any(
            waited >= wait.total_seconds() for wait in waits
        )

    def _have_round(self) -> None:
        lane, control, after = self._lane, self._control, self._cursors["revision"]
        # A call that moved during the round would seem to have vanished from its old run.
        still = (
            control.call_builder.paused()
            if lane.by_run
            else nullcontext(control.call_builder.revision)
        )
        with still as upto:
            # A stale store must not move the cursor.
            control.call_builder.require_visible()
            policy = control.policies.current.policy
            context = EvalContext(control.database, policy, now(), lane, self.rules, after, upto)
            context.policy_is_new = policy is not self._policy_seen
            sweeps = [sweep for rule in self.rules for sweep in rule.sweep(context)]
        if control.damage.found:
            # Calls that the store has lost disprove nothing, and their return must page nobody.
            sweeps = [replace(sweep, withdraws=False) for sweep in sweeps]
        self._book.apply(sweeps)
        self._policy_seen = policy
        if context.has_unripe:
            upto = min(upto, context.ripe)
            self._ripe_at = time.monotonic() + (context.now + lane.grace - now()).total_seconds()
        # Only now: a crash may repeat a round, but cannot skip one.
        self._cursors.advance({"revision": upto})
