"""How a call ended, as far as another instrumenter's span shows it.

A span's status is not enough. Frameworks also end a span when its tool stops to ask a person, and
most give that span the status of a success.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.conventions import attributes as ours
from tierwatch.conventions import stock_spans
from tierwatch.vocabulary import Decision, Outcome
from tierwatch_collector.common.columns import Columns, Mask, among, mask
from tierwatch_collector.ingest.attributes import Attributes
from tierwatch_collector.ingest.events import Events


def stock_outcomes(
    attributes: Attributes, events: Events, known: Columns, is_tool: Mask, has_arguments: Mask
) -> tuple[pa.Array, pa.Array]:
    """The outcome of each span, and the decision for one that did not run."""

    def scope_has(name: str) -> Mask:
        return mask(pc.match_substring(known["scope"], name))

    paused = attributes.has(stock_spans.DEFERRED)
    paused |= among(attributes.raw(ours.ERROR_TYPE), stock_spans.INTERRUPTS)
    paused |= among(events.exception_types(), stock_spans.INTERRUPTS)
    # LangSmith records a plain `Exception`, whose message starts with the real one's name.
    paused |= scope_has("langsmith") & mask(
        pc.starts_with(events.exception_messages(), f"{stock_spans.INTERRUPTS[0]}(")
    )
    adk_result = attributes.raw(*stock_spans.RESULT, only=scope_has(stock_spans.ADK_SCOPE))
    paused |= among(adk_result, [stock_spans.ADK_PAUSED])
    rejected = among(adk_result, [stock_spans.ADK_REJECTED])
    failed = (np.asarray(known["status_code"]) == 2) | attributes.has(ours.ERROR_TYPE)
    # OpenAI Agents writes the same span for a call that waits for approval and one that gave None.
    doubtful = scope_has("openai_agents") & has_arguments & ~attributes.has(*stock_spans.RESULT)
    # Strands writes no status for a call that was interrupted, or that its caller abandoned.
    doubtful |= scope_has("strands") & ~attributes.has(stock_spans.STRANDS_STATUS)

    cases = (
        (~is_tool, "", ""),
        (paused, Outcome.BLOCKED, Decision.NEEDS_APPROVAL),
        (rejected, Outcome.BLOCKED, Decision.DENY),
        (failed, Outcome.ERROR, ""),
        (doubtful, Outcome.UNKNOWN, ""),
        (is_tool, Outcome.OK, ""),
    )
    fits, outcomes, decisions = zip(*cases, strict=True)
    case = np.argmax(fits, axis=0)
    return pa.array(outcomes, pa.string()).take(case), pa.array(decisions, pa.string()).take(case)
