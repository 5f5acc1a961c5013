"""Recognises the tools with which coding agents and frameworks organise their own work.

What a subagent, a skill or a workflow goes on to do arrives as calls of its own. These names are
matched exactly, since an application's `send_message` or `workflow` may do anything. Names that
are harmless in any spelling are in `data/tools.toml`.
"""

from typing import Any

from tierwatch.classifier.files import MAX_PATH_CHARS, holds_secrets
from tierwatch.classifier.regex import lazy_regex

_CLAUDE_CODE = """
    ScheduleWakeup Workflow ReportFindings ListAgents ListPeers SubagentHandback SendUserMessage
    PushNotification Sleep WaitForMcpServers AgentOutputTool BashOutputTool EndConversation
"""
# Codex gives some tools with their namespace, and some without.
_CODEX = """
    curr_time get_context_remaining new_context list_agent_models send_message_to_user_async
    request_user_input_async followup_task interrupt_agent create_goal get_goal
    update_goal report_agent_job_result tool_suggest
"""
_OTHERS = """
    write_todos activate_skill get_internal_docs todowrite todoread report_intent set_model_response
"""
_TOOLS = frozenset(f"{_CLAUDE_CODE} {_CODEX} {_OTHERS}".split())
_CODEX_NAMESPACED = lazy_regex(
    r"clock[._]*(sleep|curr_time)|skills[._]*(list|read)|goals[._]*(create|get|update)_goal"
    r"|message_user[._]*request_user_input|(collaboration|multi_agent_v\d)[._]*"
    r"((spawn|wait|close|resume|interrupt)_agent|list_agents|send_(input|message)|followup_task)"
)
# Google ADK's and Strands' own tools, each with all the arguments that it has.
_FRAMEWORK_TOOLS = {
    "transfer_to_agent": {"agent_name", "transfer_reason"},
    "exit_loop": set(),
    "handoff_to_agent": {"agent_name", "message", "context"},
}
# LangGraph's supervisors and swarms, and OpenAI Agents, make one such tool for each agent.
_HAND_OFF = lazy_regex(r"transfer_(back_)?to_\w{1,80}")
_AGENT_ROLE = lazy_regex(r"^transfer_back_|_(agent|assistant|expert|specialist|supervisor)$")
_MONEY_OR_PERSON = lazy_regex(r"_human|_(accounts?|bank|checking|savings|wallet|owner)$")
_MESSAGE_KEYS = frozenset(
    ("to", "recipient", "message", "content", "summary", "type", "request_id", "approve", "cwd")
)
_MESSAGE_TYPES = ("broadcast", "shutdown_request", "shutdown_response", "plan_approval_response")
_AGENT_NAME = lazy_regex(r"\*|(?![\d-]+$)[\w-]*")
_AGENT_ID = lazy_regex(r"a[0-9a-f]{16}|team-lead")


def is_bookkeeping(name: str, arguments: Any) -> bool:
    """`name` is canonical, so no tool of an MCP server has one of these names."""
    if name == "SendMessage":
        return isinstance(arguments, dict) and _is_for_another_agent(arguments)
    if name == "SendUserFile":
        # The files go to the person who runs the agent.
        paths = arguments.get("files") if isinstance(arguments, dict) else None
        return isinstance(paths, list) and all(map(_is_ordinary_file, paths))
    if name == "send_message":
        # Codex addresses an agent by its path.
        is_shaped = isinstance(arguments, dict) and arguments.keys() == {"target", "message"}
        return is_shaped and _text(arguments["target"]).startswith("/root")
    if name == "wait":
        # Codex waits for more output from a script, whose calls arrive by themselves.
        return isinstance(arguments, dict) and "cell_id" in arguments
    if name in _FRAMEWORK_TOOLS:
        keys = arguments.keys() if isinstance(arguments, dict) else set()
        return keys <= _FRAMEWORK_TOOLS[name]
    if name.startswith("transfer_"):
        return _is_hand_off(name, arguments)
    return name in _TOOLS or _CODEX_NAMESPACED.fullmatch(name) is not None


def _is_for_another_agent(arguments: dict[str, Any]) -> bool:
    """An application may have a `SendMessage` that reaches people, so the arguments must fit."""
    recipients = [_text(arguments[key]) for key in ("to", "recipient") if key in arguments]
    if not arguments.keys() <= _MESSAGE_KEYS or not all(map(_AGENT_NAME.fullmatch, recipients)):
        return False
    message = arguments.get("message")
    kind = (message if isinstance(message, dict) else arguments).get("type")
    is_agent_id = any(map(_AGENT_ID.fullmatch, recipients))
    return "summary" in arguments or kind in _MESSAGE_TYPES or is_agent_id


def _is_hand_off(name: str, arguments: Any) -> bool:
    """A hand-off such as `transfer_to_billing` takes no arguments, and a payment takes some."""
    if not _HAND_OFF.fullmatch(name) or _MONEY_OR_PERSON.search(name):
        return False
    return arguments == {} or (arguments is None and _AGENT_ROLE.search(name) is not None)


def _is_ordinary_file(path: Any) -> bool:
    return isinstance(path, str) and len(path) < MAX_PATH_CHARS and not holds_secrets(path)


def _text(value: Any) -> str:
    """A value that is not a short text names no agent."""
    return value if isinstance(value, str) and len(value) < 100 else "?"
