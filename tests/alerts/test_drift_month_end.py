from datetime import UTC, datetime

from tests.support.store import new_database
from tierwatch.policy.model import Policy
from tierwatch_alerts.engine.context import EvalContext
from tierwatch_alerts.rules import tier_drift

# 50 runs of 10 calls a month. One call in each is T4 in February, and in March 1.8 are.
CALLS = """
    INSERT INTO call_revisions (time, trace_id, outermost, agent, agent_run_id, risk_tier)
    SELECT addMonths(toDateTime64('2026-02-10', 6, 'UTC'), number >= 500), sipHash128(number),
           true, 'bot', toString(intDiv(number, 10)),
           if(number % 10 < 1 + (number >= 600), 'T4', 'T0')
    FROM numbers(1000)
"""


def test_a_shift_too_faint_for_an_early_look_alerts_at_month_end_with_no_new_span():
    with new_database() as database:
        database.execute(CALLS)
        database.execute(
            "INSERT INTO changes (revision, first_seen, last_seen) SELECT 1, min(time), max(time)"
            " FROM calls"
        )

        state = {}

        def agents_flagged(day, after):
            now = datetime.fromisoformat(day).replace(tzinfo=UTC)
            context = EvalContext(
                database, Policy(), now, tier_drift.GROUP.grace, [], after, 1, state
            )
            return [f.agent for each in tier_drift.RULE.evaluate(context) for f in each.findings]

        assert agents_flagged("2026-03-31T23:59", after=0) == []
        assert agents_flagged("2026-04-01T00:00", after=1) == ["bot"]
