"""`tierwatch.call` and `tierwatch.classify`, for a tool that cannot be decorated."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from tierwatch.classifier import Classification, canonical_tool_name
from tierwatch.conventions.attributes import TARGET
from tierwatch.decision.jsonable import to_jsonable
from tierwatch.decision.toolcall import ToolCall
from tierwatch.library.calls import Call
from tierwatch.library.nested_calls import ExplicitCall
from tierwatch.library.runtime import current_policies
from tierwatch.library.settings import seconds, tier_named
from tierwatch.vocabulary import Tier


def call(
    tool: str,
    arguments: Any = None,
    *,
    tier: Tier | str | None = None,
    target: str | None = None,
    request_id: str | None = None,
    approval_id: str | None = None,
    approval_timeout: float | None = None,
    server: str | None = None,
    annotations: Mapping[str, Any] | None = None,
    tool_call_id: str | None = None,
    definition_digest: str | None = None,
    attested: bool = False,
    run_id: str | None = None,
    user: str | None = None,
    agent: str | None = None,
) -> Call:
    """Record, and in enforce mode decide, the tool call that the `with` block makes."""
    stated = ToolCall(
        tool_name(tool, server),
        arguments,
        declared_tier=None if tier is None else tier_named(tier),
        declared_target=text(target),
        annotations=None if annotations is None else to_jsonable(annotations),
        agent=text(agent),
        run_id=text(run_id),
        user=text(user),
        approval_id=text(approval_id),
        request_id=text(request_id),
        tool_call_id=text(tool_call_id),
        definition_digest=text(definition_digest),
        attested=bool(attested),
    )
    if approval_timeout is not None:
        approval_timeout = seconds(approval_timeout, "approval_timeout")
    return ExplicitCall(stated, approval_timeout)


def classify(
    tool: str,
    arguments: Any = None,
    *,
    server: str | None = None,
    annotations: Mapping[str, Any] | None = None,
) -> Classification:
    """The tier that a call would get under the policy in use. Nothing runs or is recorded."""
    stated = ToolCall(
        tool_name(tool, server), to_jsonable(arguments), annotations=to_jsonable(annotations)
    )
    assessor = current_policies().ours
    assessment = assessor.assess(stated)
    found = assessment.classification
    safe = partial(assessor.safe_text, quoting=stated.arguments, tool=stated.tool)
    return replace(
        found,
        target=assessment.attributes[TARGET],
        reason=safe(found.reason),
        effects=tuple((safe(does), safe(target)) for does, target in found.effects),
    )


def tool_name(tool: str, server: str | None = None) -> str:
    if not isinstance(tool, str) or not tool.strip():
        raise ValueError(f"a tool's name is text such as 'bash', not {tool!r}")
    return canonical_tool_name(str.__str__(tool), server)


def text(value: object) -> str:
    """Turn an id into text. Callers often pass numbers or UUIDs."""
    return "" if value is None else str(value)
