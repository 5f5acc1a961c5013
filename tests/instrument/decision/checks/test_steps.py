"""Finding the step that a call relies on, when either may lack some of its values."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from tierwatch.decision.checks.history import Steps
from tierwatch.policy.model import Policy

CARRY = {"id": "result.id", "sum": "result.sum"}
SEQUENCE = {"name": "s", "tool": "refund", "after": "get", "within": "3s", "carry": CARRY}
POLICY = Policy.model_validate({"sequences": [SEQUENCE]})
VALUES = st.dictionaries(st.sampled_from(list(CARRY)), st.sampled_from("AB"))


def call(tool, second, values):
    time = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=second)
    source = "result" if tool == "get" else "arguments"
    carried = {f"{source}.{name}": value for name, value in values.items()}
    return SimpleNamespace(
        tool_name=tool, began_at=time, ended_at=time, carried=carried, outcome="ok"
    )


@given(st.lists(st.tuples(st.sampled_from(["get", "refund"]), st.integers(0, 6), VALUES)))
def test_a_call_needs_a_fresh_step_that_differs_in_no_value_which_both_captured(events):
    steps, recorded = Steps(POLICY), []
    for tool, second, values in events:
        if tool == "get":
            steps.record(call(tool, second, values))
            recorded.append((second, values))
        else:
            has_step = any(
                0 <= second - ended <= 3 and values | offered == offered | values
                for ended, offered in recorded
            )
            assert (steps.refusal(call(tool, second, values)) is None) == has_step
