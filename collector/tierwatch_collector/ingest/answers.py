"""Notes the calls to which a span's messages say yes. `calls/answers.py` finds those calls."""

import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.classifier import canonical_tool_name
from tierwatch.conventions.answers import ANSWER_PATTERN, MESSAGES, approved_calls
from tierwatch.digests import arguments_digest, digest
from tierwatch.pseudonyms import pseudonym
from tierwatch_collector.common.columns import Mask, map_distinct, mask, where
from tierwatch_collector.ingest.attributes import Attributes


def call_fingerprint(call_id: str, tool: str, digest_of_arguments: str) -> str:
    """It is the same for an id and for the pseudonym under which that id may be stored."""
    return digest([pseudonym(call_id), tool, digest_of_arguments])


def approved_fingerprints(attributes: Attributes, is_tool: Mask) -> pa.Array:
    """For a span that is no call, the fingerprints of the approved calls, joined by spaces."""
    messages = attributes.raw(*MESSAGES, only=~is_tool)
    has_answer = mask(pc.match_substring_regex(messages, ANSWER_PATTERN))
    if not has_answer.any():
        return pa.nulls(len(messages), pa.string())
    return map_distinct(where(has_answer, messages, None), _fingerprints)


def _fingerprints(messages: str) -> str:
    return " ".join(
        call_fingerprint(call_id, name := canonical_tool_name(tool), arguments_digest(name, given))
        for call_id, tool, given in approved_calls(messages)
    )
