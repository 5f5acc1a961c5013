import json
import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pytest

from tierwatch.classifier import Classifier
from tierwatch.policy.loader import load_policy
from tierwatch_cli.demo import POLICY_FILE
from tierwatch_cli.demo.company import DRIFTING_AGENT
from tierwatch_cli.demo.history import history

NOW = datetime(2027, 6, 15, 12, tzinfo=UTC)


@pytest.mark.parametrize("day", ["2027-03-01T00:00", "2027-01-02T09:00", "2028-03-31T23:59"])
@pytest.mark.slow
def test_one_agents_t4_share_plainly_rises_in_the_last_complete_month(day):
    now = datetime.fromisoformat(day).replace(tzinfo=UTC)
    months = defaultdict(list)
    for span in history(now):
        assert span.end < now
        if (
            span.attributes["gen_ai.agent.name"] == DRIFTING_AGENT
            and "risk_tier" in span.attributes
        ):
            months[span.start.year, span.start.month].append(span.attributes)
    months.pop((now.year, now.month), None)

    shares = [sum(c["risk_tier"] == "T4" for c in calls) / len(calls) for calls in months.values()]
    assert len(shares) == 4 and shares[-1] > 2 * max(shares[:-1])
    assert all(len({call["agent_run_id"] for call in calls}) >= 500 for calls in months.values())


def test_a_later_history_only_adds_to_an_earlier_one():
    earlier, later = history(NOW), history(NOW + timedelta(hours=5))
    by_id = {span.span_id: span for span in later}
    assert len(earlier) < len(by_id) == len(later)
    assert all(by_id[span.span_id] == span for span in earlier)


def test_each_call_states_the_tier_that_the_policy_gives_it():
    classify = Classifier(load_policy(POLICY_FILE)).classify
    calls = [span.attributes for span in history(NOW) if "risk_tier" in span.attributes]
    # Ticket and order numbers are all that differs among most of them.
    kinds = {(c["tool_name"], re.sub(r"\d", "", c["gen_ai.tool.call.arguments"])): c for c in calls}
    for call in kinds.values():
        found = classify(call["tool_name"], json.loads(call["gen_ai.tool.call.arguments"]))
        assert found.risk_tier == call["risk_tier"] or found.basis.unclassified, call
