"""Where other instrumenters put each fact. In every list, the first key that is present wins.

The collector reads these keys from whole columns, and `TaggingProcessor` from one span at a time.
To support another instrumenter, add its keys here.
"""

import re
from collections.abc import Callable
from typing import Any

from tierwatch.conventions import attributes as ours

TOOL_MARKERS = {
    ours.OPERATION: "execute_tool",
    "mcp.method.name": "tools/call",
    "openinference.span.kind": "TOOL",
    "traceloop.span.kind": "tool",
    "langsmith.span.kind": "tool",
}
TOOL_ONLY = (ours.TOOL_NAME, "ai.toolCall.name")
TOOL_NAME = (*TOOL_ONLY, ours.GEN_AI_TOOL_NAME, "tool.name", "traceloop.entity.name")
ARGUMENTS = (
    ours.ARGUMENTS,
    "ai.toolCall.args",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
    "input.value",
    "gen_ai.prompt",
    "traceloop.entity.input",
)
# Google ADK and LangSmith write `{}` under these keys when they are told to hide arguments.
EMPTY_WHEN_HIDDEN = ("gcp.vertex.agent.tool_call_args", "gen_ai.prompt")
# Strands puts a call's arguments in an event. If there are several, the last one counts.
ARGUMENTS_EVENT, ARGUMENTS_EVENT_KEY = "gen_ai.tool.message", "content"
SESSION = (
    "gen_ai.conversation.id",
    "session.id",
    "langsmith.metadata.thread_id",
    "mcp.session.id",
)
TOOL_CALL_ID = (ours.TOOL_CALL_ID, "ai.toolCall.id", "tool.id")
# Google ADK writes this id for a call that raised or gave no response.
PLACEHOLDER_CALL_ID = "<not specified>"
RESULT = (
    ours.RESULT,
    "ai.toolCall.result",
    "tool_response",
    "gcp.vertex.agent.tool_response",
    "output.value",
    "gen_ai.completion",
    "traceloop.entity.output",
)
# Pydantic AI sets this attribute on a call that waits for approval.
DEFERRED = "pydantic_ai.tool.deferral.name"
# LangGraph's `interrupt()` raises this exception. Instrumenters give its name in either form.
INTERRUPTS = ("GraphInterrupt", "langgraph.errors.GraphInterrupt")
STRANDS_STATUS = "gen_ai.tool.status"
# Google ADK gives the model these results in place of a tool that needs confirmation.
ADK_SCOPE = "gcp.vertex.agent"
ADK_PAUSED = '{"error": "This tool call requires confirmation, please approve or reject."}'
ADK_REJECTED = '{"error": "This tool call is rejected."}'
ADK_PROMPT = "gcp.vertex.agent.llm_request"

AGENT = (ours.AGENT, "agent.name", "langsmith.metadata.lc_agent_name", "ai.telemetry.functionId")
# OTel's package for OpenAI Agents gives the first name to every span but the agent's own. Strands
# gives the second to any agent that has no name.
PLACEHOLDER_AGENTS = ("OpenAI Agent", "Strands Agents")
# In these conventions, the developer chooses the last part of the key.
USERS_SESSION_KEY = re.compile(
    r"(ai\.telemetry\.metadata|traceloop\.association\.properties)"
    r"\.(session|conversation|thread|chat)_?id",
    re.IGNORECASE,
)
USER = (ours.USER, "enduser.id", "ai.telemetry.metadata.userId", "langsmith.metadata.user_id")
ENVIRONMENT = (ours.ENVIRONMENT, "deployment.environment")
# OpenInference for LangChain keeps the agent and the call id in this JSON object.
METADATA = "metadata"

MODEL = ("gen_ai.response.model", ours.MODEL, "llm.model_name", "ai.model.id")
PROVIDER = (ours.PROVIDER, "gen_ai.system", "llm.provider", "llm.system")
TOKENS = {
    "input_tokens": (
        ours.INPUT_TOKENS,
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
        "ai.usage.inputTokens",
        "ai.usage.promptTokens",
    ),
    "output_tokens": (
        ours.OUTPUT_TOKENS,
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
        "ai.usage.outputTokens",
        "ai.usage.completionTokens",
    ),
    "cache_read_tokens": (
        ours.CACHE_READ_TOKENS,
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.details.cache_read_tokens",
        "llm.token_count.prompt_details.cache_read",
        "ai.usage.inputTokenDetails.cacheReadTokens",
        "ai.usage.cachedInputTokens",
    ),
    "cache_write_tokens": (
        ours.CACHE_WRITE_TOKENS,
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.cache_write_input_tokens",
        "gen_ai.usage.details.cache_write_tokens",
        "llm.token_count.prompt_details.cache_write",
        "ai.usage.inputTokenDetails.cacheWriteTokens",
    ),
}
# These two only show whether the counts above leave something out.
TOTAL_TOKENS = (
    "gen_ai.usage.total_tokens",
    "llm.token_count.total",
    "llm.usage.total_tokens",
    "ai.usage.totalTokens",
)
REASONING_TOKENS = (
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
    "ai.usage.outputTokenDetails.reasoningTokens",
    "ai.usage.reasoningTokens",
)


def is_tool_call(
    has: Callable[..., Any], has_value: Callable[[str, str], Any], is_named: Callable[[str], Any]
) -> Any:
    """The functions look at attributes, or match the span's name against a pattern.

    They give a bool for one span, or a mask for many. For both, `a > b` means "a and not b".
    """
    found = has(*TOOL_ONLY)
    for key, marker in TOOL_MARKERS.items():
        found |= has_value(key, marker)
    # OpenInference for LangChain takes any tool with "agent" in its name for an agent.
    found |= has_value("openinference.span.kind", "AGENT") & has("tool.name")
    # Google ADK sums up parallel calls in one more span.
    is_summary = has_value(ours.GEN_AI_TOOL_NAME, "(merged tools)")
    # OpenInference for OpenAI Agents writes a hand-off as a tool span that names no tool.
    is_hand_off = is_named("^handoff( to |$)") > has(*TOOL_NAME)
    return found > (is_summary | is_hand_off)


def tool_in_span_name(name: str) -> str:
    """The MCP client names the tool only in the span's name, as in `tools/call read_file`."""
    return name.rpartition(" ")[2]
