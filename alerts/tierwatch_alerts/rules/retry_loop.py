"""An agent keeps making a call that is denied."""

from collections import Counter
from collections.abc import Iterator

from tierwatch_alerts.engine.call_groups import CallGroup
from tierwatch_alerts.engine.rule import ORDERED
from tierwatch_alerts.rules.call_rule import call_rule

SAME_CALL = 3
# A blocked agent may vary its arguments, so blocked calls to one tool are counted too.
SAME_TOOL = 5
# An unclassified call that ran is left out, because nothing told the agent to stop.
_REFUSED = """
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


RULE = call_rule(
    id="retry_loop",
    where=f"decision = 'deny' AND {_REFUSED}",
    prefilter=_REFUSED,
    within_run=repeated,
    summary=lambda calls: f"{calls.agent} keeps retrying {calls.tool_name}, which is denied",
    reason=lambda calls: (
        calls.last_refusal or calls.history_breach or calls.boundary_breach or calls.last_reason
    ),
    group=ORDERED,
)
