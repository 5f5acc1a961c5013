"""Codex's events."""

from tierwatch.classifier import canonical_tool_name
from tierwatch.vocabulary import Outcome
from tierwatch_collector.receivers.host_logs.record import LogEvent, ToolEvent, UsageEvent


def read(event: str, record: LogEvent) -> ToolEvent | UsageEvent | None:
    if event == "sse_event" and record.text("event.kind") == "response.completed":
        # Input includes cached tokens, and output includes reasoning.
        counts = (record.count(f"{kind}_token_count") for kind in ("input", "output", "cached"))
        return UsageEvent("openai", *counts)
    call = _tool(record), record.text("call_id")
    if event == "tool_result":
        arguments = record.text("arguments") or None
        return ToolEvent(*call, arguments, record.outcome, result=record.text("output"))
    if event != "tool_decision":
        return None

    decision, by_user = record.text("decision").lower(), record.text("source").lower() == "user"
    if decision.startswith("approved"):
        return ToolEvent(*call, None, Outcome.UNKNOWN, attested=by_user)
    if decision.startswith(("denied", "abort")):
        reason = "The user rejected this call." if by_user else "Codex refused this call."
        return ToolEvent(*call, None, Outcome.BLOCKED, error=reason)
    return None


def _tool(record: LogEvent) -> str:
    tool, namespace = record.text("tool_name"), record.text("tool_namespace")
    named = namespace[5:].removesuffix("__") if namespace.startswith("mcp__") else ""
    server = named or record.text("mcp_server")
    return canonical_tool_name(tool.removeprefix(f"{server}__") if server else tool, server)
