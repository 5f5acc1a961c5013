"""Runs the rules over whatever has been settled since they last ran."""

import threading
import time
from collections.abc import Sequence
from datetime import datetime, timedelta

from tierwatch.api.health import LaneHealth
from tierwatch_alerts.engine.rule import CALENDAR, PROMPT, Rule
from tierwatch_alerts.engine.rule_groups import RuleGroupRunner
from tierwatch_alerts.engine.store import AlertStore
from tierwatch_collector.common.clock import now
from tierwatch_collector.common.loops import Loops
from tierwatch_collector.control import Control


class Engine:
    def __init__(self, control: Control, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self.book = AlertStore(control.database, control.ledger)
        self._control = control
        self._runners = {
            lane: RuleGroupRunner(
                lane, [rule for rule in rules if rule.lane == lane], control, self.book
            )
            for lane in dict.fromkeys(rule.lane for rule in rules)
        }

    def start(self, loops: Loops) -> None:
        self._control.call_builder.listeners.append(lambda _: self._runners[PROMPT].wake.set())
        self._control.definitions.listeners.append(self._runners[CALENDAR].look_now)
        for lane, runner in self._runners.items():
            loops.start(f"{lane.name} rules", runner.run_when_due, every=0.5, wake=runner.wake)
        loops.start("silences", self.book.follow_silences, every=0.5)

    @property
    def has_judged(self) -> threading.Event:
        """Set after each round of the prompt rules."""
        return self._runners[PROMPT].had_round

    def judged_until(self) -> datetime:
        """The prompt rules' alerts are true to every span that was acknowledged before this."""
        prompt, settled_at = self._runners[PROMPT], self._control.call_builder.watermark
        judged_at = prompt.judged_at if prompt.is_behind else settled_at
        return now() - timedelta(seconds=time.monotonic() - judged_at)

    def lanes(self) -> list[LaneHealth]:
        return [
            LaneHealth(
                lane=lane.name,
                rules=sorted({rule.id for rule in runner.rules}),
                lag_seconds=round(time.monotonic() - runner.judged_at, 1),
            )
            for lane, runner in self._runners.items()
        ]

    def catch_up(self) -> None:
        """Returns when the rules that need no waiting have seen every acknowledged span."""
        self._control.call_builder.wait()
        self._runners[PROMPT].run()

    def rules_behind(self, *, hurry: bool) -> list[str]:
        """The rules that have yet to see some acknowledged span."""
        self.catch_up()
        behind = [runner for runner in self._runners.values() if runner.is_behind]
        for runner in behind if hurry else ():
            runner.end_rest()
        return sorted({rule.id for runner in behind for rule in runner.rules})
