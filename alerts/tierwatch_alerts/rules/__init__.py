"""The built-in rules, one in each file. To add a rule:

1. Copy `t5_attempt.py` for a rule about single calls, or `t3_concentration.py` for totals.
2. List it below, and add its id to `BUILT_IN_RULES` in `tierwatch/policy/alerting.py`.
3. Write `runbooks/<id>.md`, and a row in docs/alerts.md.
4. Add cases to tests/alerts/test_rules.py, including near misses that must not alert.
"""

from tierwatch_alerts.rules import (
    boundary_violation,
    budget_overrun,
    missing_evidence,
    own,
    retry_loop,
    sequence_violation,
    silent_stop,
    t3_concentration,
    t5_attempt,
    tier_drift,
    tier_understated,
    tool_changed,
    trifecta,
    unapproved_t4,
)

RULES = (
    unapproved_t4.RULE,
    t5_attempt.RULE,
    budget_overrun.RULE,
    budget_overrun.REFUSALS,
    boundary_violation.RULE,
    sequence_violation.RULE,
    tier_understated.RULE,
    retry_loop.RULE,
    trifecta.RULE,
    missing_evidence.RULE,
    silent_stop.RULE,
    tool_changed.RULE,
    t3_concentration.RULE,
    own.RULE,
    tier_drift.RULE,
)
