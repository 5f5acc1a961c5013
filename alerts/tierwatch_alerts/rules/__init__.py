"""The built-in rules. Each is the `RULE` of the file that is named after its id. To add one:

1. Copy `t5_attempt.py` for a rule about single calls, or `t3_concentration.py` for totals.
2. Add its id to `BUILT_IN_RULES` in `tierwatch/policy/alerting.py`.
3. Write `runbooks/<id>.md`, and a row in docs/alerts.md.
4. Add cases to tests/alerts/test_rules.py, including near misses that must not alert.
"""

from importlib import import_module

from tierwatch.policy.alerting import BUILT_IN_RULES
from tierwatch_alerts.engine.rule import Rule
from tierwatch_alerts.rules import budget_overrun, own

_BUILT_IN: list[Rule] = [import_module(f"{__name__}.{id}").RULE for id in BUILT_IN_RULES]
RULES = (*_BUILT_IN, budget_overrun.REFUSALS, own.RULE)
