"""Runs each group of rules on its own thread, and says how far the rules have got."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from tierwatch.api.health import RuleGroupHealth
from tierwatch_alerts.engine.rule import CALENDAR, PROMPT, Rule
from tierwatch_alerts.engine.rule_groups import RuleGroupRunner, RuleInputs
from tierwatch_alerts.engine.store import AlertStore
from tierwatch_collector.common.clock import monotonic, now
from tierwatch_collector.common.loops import Loops


class Engine:
    def __init__(self, rules: Sequence[Rule], inputs: RuleInputs, store: AlertStore) -> None:
        self.rules = rules
        self.store = store
        self._calls = inputs.calls
        groups = dict.fromkeys(rule.group for rule in rules)
        self._runners = {group: RuleGroupRunner(group, rules, inputs, store) for group in groups}
        self._prompt = self._runners[PROMPT]
        self.watermark_moved = self._prompt.watermark_moved

    def start(self, loops: Loops) -> None:
        self._calls.subscribe(self._prompt.wake.set)
        for group, runner in self._runners.items():
            loops.start(f"{group.name} rules", runner.run, every=0.5, wake=runner.wake)
        loops.start("silences", self.store.follow_silences, every=0.5)

    def on_definitions_changed(self) -> None:
        self._runners[CALENDAR].request()

    def watermark(self) -> datetime:
        """The prompt rules have seen every span that was acknowledged before this time."""
        of_calls = self._calls.watermark
        return _as_time(self._prompt.watermark if self._prompt.is_behind else of_calls)

    def request_watermark(self, time: datetime) -> None:
        """Asks for the watermark to reach a past `time` soon, and returns at once."""
        if _as_time(self._calls.watermark) < time:
            self._calls.request()

    def evaluate_now(self) -> None:
        """Returns when the prompt rules have seen every acknowledged span."""
        self._calls.wait()
        self._prompt.run()

    def rules_behind(self, *, skip_intervals: bool) -> list[str]:
        """The rules that have not yet seen every acknowledged span."""
        self.evaluate_now()
        behind = [runner for runner in self._runners.values() if runner.is_behind]
        for runner in behind if skip_intervals else ():
            runner.request()
        return sorted({rule.id for runner in behind for rule in runner.rules})

    def group_health(self) -> list[RuleGroupHealth]:
        return [
            RuleGroupHealth(
                lane=group.name,
                rules=sorted({rule.id for rule in runner.rules}),
                lag_seconds=round(monotonic() - runner.watermark, 1),
            )
            for group, runner in self._runners.items()
        ]


def _as_time(monotonic_time: float) -> datetime:
    return now() - timedelta(seconds=monotonic() - monotonic_time)
