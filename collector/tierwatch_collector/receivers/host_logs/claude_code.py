"""Claude Code's events. Only their body has the prefix `claude_code.`, not `event.name`."""

from typing import Any

from tierwatch.classifier import canonical_tool_name
from tierwatch.conventions.arguments import json_object, parse_arguments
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
        # Anthropic counts cached tokens apart from `input_tokens`.
        cached = record.count("cache_read_tokens"), record.count("cache_creation_tokens")
        whole_input = record.count("input_tokens") + sum(cached)
        return UsageEvent("anthropic", whole_input, record.count("output_tokens"), *cached)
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
