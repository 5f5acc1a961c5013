"""One tool call, as its caller states it."""

from dataclasses import dataclass
from typing import Any

from tierwatch.vocabulary import Tier


@dataclass(slots=True)
class ToolCall:
    # The name is canonical: see `canonical_tool_name`.
    tool: str
    # The arguments are complete, unredacted JSON (see `to_jsonable`), or None if they are unknown.
    arguments: Any = None
    declared_tier: Tier | None = None
    declared_target: str = ""
    annotations: dict[str, Any] | None = None

    # An instrumenter's length limit cut off the end of the arguments.
    cut_short: bool = False
    # The scripts as they were read before the call, encoded. With None, they are read now.
    scripts: str | None = None
    agent: str = ""
    run_id: str = ""
    user: str = ""
    approval_id: str = ""
    request_id: str = ""
    tool_call_id: str = ""
    definition_digest: str = ""
    attested: bool = False

    # These are the ids of the span that reports the call.
    trace_id: int = 0
    span_id: int = 0
