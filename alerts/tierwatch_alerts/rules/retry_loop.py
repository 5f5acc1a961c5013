"""An agent keeps making a call that is denied."""

from collections import Counter
from collections.abc import Iterator

from tierwatch_alerts.engine.call_groups import CallGroup
from tierwatch_alerts.engine.rule import ORDERED
from tierwatch_alerts.rules.call_rule import AlertText, call_rule

SAME_CALL = 3
# An agent that was stopped may vary its arguments to find a way round.
SAME_TOOL = 5
# An unclassified call that ran was never told no.
_TOLD_NO = """
    (outcome = 'blocked' OR barred = 'forbidden' OR boundary_breach != '' OR history_breach != '')
"""


def repeated(run: list[CallGroup]) -> Iterator[CallGroup]:
    same_call, same_tool = Counter[tuple[str, str, str]](), Counter[tuple[str, str]]()
    for calls in run:
        if calls.denied_digest:
            same_call[calls.agent, calls.tool_name, calls.denied_digest] += calls.count
        if calls.execution == "blocked":
            same_tool[calls.agent, calls.tool_name] += calls.count
    for calls in run:
        tool = calls.agent, calls.tool_name
        if same_call[*tool, calls.denied_digest] >= SAME_CALL or same_tool[tool] >= SAME_TOOL:
            yield calls


def describe(calls: CallGroup) -> AlertText:
    reason = (
        calls.last_refusal or calls.history_breach or calls.boundary_breach or calls.last_reason
    )
    return AlertText(f"{calls.agent} keeps retrying {calls.tool_name}, which is denied", reason)


RULE = call_rule(
    "retry_loop",
    where=f"decision = 'deny' AND {_TOLD_NO}",
    cue=_TOLD_NO,
    among_run=repeated,
    describe=describe,
    lane=ORDERED,
)
