"""Claude Code's events. Only their body has the prefix `claude_code.`, not `event.name`."""

from typing import Any

from tierwatch.classifier import canonical_tool_name
from tierwatch.conventions.arguments import json_object, parse_arguments
from tierwatch.conventions.sources import TRACED_CALL_SCOPE, TRACED_USAGE_SCOPE
from tierwatch.vocabulary import Outcome
from tierwatch_collector.receivers.host_logs.record import LogEvent, ToolEvent, UsageEvent

_AGREED = ("user_temporary", "user_permanent")
_REFUSALS = {
    "user_reject": "The user rejected this call.",
    "user_abort": "The user dismissed the prompt for this call.",
    "hook": "A hook refused this call.",
}


def read(event: str, record: LogEvent) -> ToolEvent | UsageEvent | None:
    if event == "api_request":
        return _usage(record)
    if event not in ("tool_decision", "tool_result"):
        return None

    source = record.text("source", "decision_source")
    parameters = json_object(record.text("tool_parameters"))
    call = _tool(record, parameters), record.text("tool_use_id"), _arguments(record, parameters)
    if record.text("decision", "decision_type") == "reject":
        reason = _REFUSALS.get(source, "Claude Code's settings refused this call.")
        return ToolEvent(*call, Outcome.BLOCKED, error=reason)
    outcome = record.outcome if event == "tool_result" else Outcome.UNKNOWN
    return ToolEvent(*call, outcome, source in _AGREED, record.text("error_type"))


def read_span(name: str, span: LogEvent) -> ToolEvent | UsageEvent | None:
    """A traced call has three spans: its decision, its execution, and one around both."""
    if name == TRACED_USAGE_SCOPE:
        return _usage(span)
    if name == f"{TRACED_CALL_SCOPE}.blocked_on_user":
        return read("tool_decision", span)
    if name == f"{TRACED_CALL_SCOPE}.execution":
        return read("tool_result", span)
    if name != TRACED_CALL_SCOPE:
        return None
    shown = {"command": span.text("full_command"), "file_path": span.text("file_path")}
    arguments = {key: value for key, value in shown.items() if value} or None
    return ToolEvent(_tool(span, {}), span.text("tool_use_id"), arguments, Outcome.UNKNOWN)


def _usage(record: LogEvent) -> UsageEvent:
    # Anthropic counts cached tokens apart from `input_tokens`.
    cached = record.count("cache_read_tokens"), record.count("cache_creation_tokens")
    tokens = record.count("input_tokens") + sum(cached), record.count("output_tokens"), *cached
    # Its own figure covers more than tokens at list price. For another maker's model, it guesses.
    is_claude = "claude" in record.text("canonical_model", "model").lower()
    cost = record.text("cost_usd") if is_claude else ""
    cost = cost if cost.strip("0.") else ""
    return UsageEvent("anthropic", *tokens, record.count("cache_creation_1h_tokens"), cost)


def _tool(record: LogEvent, parameters: dict[str, Any]) -> str:
    tool, server = parameters.get("mcp_tool_name"), parameters.get("mcp_server_name")
    return canonical_tool_name(str(tool or record.text("tool_name")), str(server or ""))


def _arguments(record: LogEvent, parameters: dict[str, Any]) -> Any:
    """`tool_input` has its long values cut short, but `full_command` is whole."""
    logged = record.text("tool_input") or None
    if command := parameters.get("full_command"):
        arguments, _ = parse_arguments(logged)
        return (arguments if isinstance(arguments, dict) else {}) | {"command": command}
    return logged
