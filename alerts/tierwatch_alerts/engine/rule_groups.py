"""Decides when a group of rules is evaluated, and keeps the group's cursor.

A group is evaluated when calls have changed and its interval has passed. For example, the `totals`
group has an interval of one second. A call that arrives in a quiet period is evaluated on the next
poll. All calls that arrive during the following second are then evaluated together.
"""

import math
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from tierwatch.policy.model import Policy
from tierwatch_alerts.engine.context import EvalContext
from tierwatch_alerts.engine.rule import TOTALS, Rule, RuleGroup
from tierwatch_alerts.engine.store import AlertStore
from tierwatch_collector.common.clock import monotonic, now
from tierwatch_collector.interface import CallFeed, Cursors, DamageWatch, Database, PolicySource


@dataclass(frozen=True)
class RuleInputs:
    database: Database
    calls: CallFeed
    policies: PolicySource
    damage: DamageWatch


class RuleGroupRunner:
    def __init__(
        self, group: RuleGroup, rules: Sequence[Rule], inputs: RuleInputs, store: AlertStore
    ) -> None:
        self.rules = [rule for rule in rules if rule.group == group]
        self.wake, self.watermark_moved = threading.Event(), threading.Event()
        # The rules have seen every span that was acknowledged before this `monotonic()` time.
        self.watermark = monotonic()
        self._group = group
        self._inputs = inputs
        self._store = store
        self._cursors = Cursors(inputs.database, f"rules.{group.name}", save_every=60)
        self._lock = threading.Lock()
        self._state: dict[str, object] = {}
        self._last_policy: Policy | None = None
        self._requested_at = self._evaluated_at = self._next_at = -math.inf

    @property
    def is_behind(self) -> bool:
        return self._cursors["revision"] < self._inputs.calls.revision

    def request(self) -> None:
        """Asks for an evaluation that does not wait for the interval or for a new span."""
        self._requested_at = monotonic()
        self.wake.set()

    def run(self) -> None:
        """Evaluates the rules if that is due, and moves the watermark if nothing is left to do."""
        with self._lock:
            began, watermark = monotonic(), self._inputs.calls.watermark
            is_behind = self.is_behind
            if self._is_forced() or (is_behind and began >= self._next_at):
                self._evaluate()
                self._evaluated_at = began
                self._next_at = monotonic() + self._group.interval.total_seconds()
            elif is_behind:
                return
            self.watermark = watermark
        self.watermark_moved.set()

    def _is_forced(self) -> bool:
        """Whether something other than a new span calls for an evaluation."""
        policy = self._inputs.policies.current.policy
        # A new price changes the totals of usage that is already stored.
        if policy is not self._last_policy and self._group is TOTALS:
            return True
        limits = (rule.idle_every(policy) for rule in self.rules if rule.idle_every)
        idle = monotonic() - self._evaluated_at
        return self._requested_at > self._evaluated_at or any(
            idle >= limit.total_seconds() for limit in limits
        )

    def _evaluate(self) -> None:
        group, inputs, after = self._group, self._inputs, self._cursors["revision"]
        selectors = [rule.selector for rule in self.rules if rule.selector]
        # A call that moved to another run between two queries would seem to have vanished.
        with inputs.calls.paused() if group.by_run else nullcontext(inputs.calls.revision) as upto:
            inputs.calls.require_visible()
            policy = inputs.policies.current.policy
            context = EvalContext(
                inputs.database, policy, now(), group.grace, selectors, after, upto, self._state
            )
            context.policy_is_new = policy is not self._last_policy
            results = [result for rule in self.rules for result in rule.evaluate(context)]
        if inputs.damage.found:
            # Lost calls disprove nothing. A withdrawn alert would page again when they return.
            results = [replace(result, withdraws=False) for result in results]
        self._store.apply(results)
        self._last_policy = policy
        if context.has_deferred:
            upto = min(upto, context.grace_start)
        # The cursor moves last, so a crash may repeat an evaluation but cannot skip one.
        self._cursors.advance({"revision": upto})
