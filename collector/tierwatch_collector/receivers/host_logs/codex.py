"""Codex's events."""

import re

from tierwatch.classifier import canonical_tool_name
from tierwatch.conventions.arguments import json_object
from tierwatch.vocabulary import Outcome
from tierwatch_collector.receivers.host_logs.record import LogEvent, ToolEvent, UsageEvent

# Codex puts a few lines of its own before a command's output, which could imitate them.
_EXIT_CODE = re.compile(
    r"(?:(?:Chunk ID|Wall time): .*\n){0,2}(?:Process exited with code|Exit code:) (-?\d+)\n"
)
_COMMAND_TOOLS = ("exec_command", "write_stdin", "shell", "shell_command", "apply_patch")

# Rust's tracing library gives every span this attribute.
TRACE_MARK = "busy_ns"


def read(event: str, record: LogEvent) -> ToolEvent | UsageEvent | None:
    if event == "sse_event" and record.text("event.kind") == "response.completed":
        # Input includes cached tokens, and output includes reasoning.
        whole, output, cached, written = (
            record.count(f"{kind}_token_count")
            for kind in ("input", "output", "cached", "cache_write")
        )
        return UsageEvent("openai", whole, output, cached, written)
    call = _tool(record), record.text("call_id")
    if event == "tool_result":
        return _result(*call, record)
    if event != "tool_decision":
        return None

    decision, by_user = record.text("decision").lower(), record.text("source").lower() == "user"
    if decision.startswith("approved"):
        return ToolEvent(*call, None, Outcome.UNKNOWN, attested=by_user)
    if decision.startswith(("denied", "abort")):
        reason = "The user rejected this call." if by_user else "Codex refused this call."
        return ToolEvent(*call, None, Outcome.BLOCKED, error=reason)
    return None


def wrote_span(span: LogEvent) -> bool:
    """Its traces have several spans for a call, none with arguments, and tokens with no model."""
    return TRACE_MARK in span.attributes and span.text("target").startswith("codex_")


def spawned(event: str, record: LogEvent) -> tuple[str, str] | None:
    """The ids of a thread and of the subagent that it starts, if the record tells of that."""
    if event == "agent_communication" and record.text("kind") == "spawn":
        return record.text("sender_thread_id"), record.text("receiver_thread_id")
    return None


def _result(tool: str, call_id: str, record: LogEvent) -> ToolEvent | None:
    arguments, output = record.text("arguments"), record.text("output")
    if _is_wrapper(tool, arguments):
        return None
    call = tool, call_id, arguments or None
    # A command that fails is logged as a success.
    exited = _EXIT_CODE.match(output) if tool in _COMMAND_TOOLS else None
    if exited and exited[1] != "0":
        return ToolEvent(*call, Outcome.ERROR, error=f"Exit code {exited[1]}", result=output)
    return ToolEvent(*call, record.outcome, result=output)


def _is_wrapper(tool: str, arguments: str) -> bool:
    """`exec` runs JavaScript that can only call other tools, each of which is logged by itself.

    `wait` takes more output from such a script.
    """
    if tool == "wait":
        return "cell_id" in json_object(arguments)
    return tool == "exec" and not json_object(arguments)


def _tool(record: LogEvent) -> str:
    tool, namespace = record.text("tool_name"), record.text("tool_namespace")
    named = namespace[5:].removesuffix("__") if namespace.startswith("mcp__") else ""
    server = named or record.text("mcp_server")
    if not server and namespace not in ("", "functions"):
        return f"{namespace}.{tool}"
    return canonical_tool_name(tool.removeprefix(f"{server}__") if server else tool, server)
