"""Where each tracing convention keeps each fact. In every list, the first key present wins."""

import re

from tierwatch.conventions import attributes as ours
from tierwatch.conventions.tool_spans import ARGUMENTS as ARGUMENTS
from tierwatch.conventions.tool_spans import ARGUMENTS_EVENT as ARGUMENTS_EVENT
from tierwatch.conventions.tool_spans import ARGUMENTS_EVENT_KEY as ARGUMENTS_EVENT_KEY
from tierwatch.conventions.tool_spans import HIDDEN as HIDDEN
from tierwatch.conventions.tool_spans import SESSION as SESSION
from tierwatch.conventions.tool_spans import TOOL_MARKERS as TOOL_MARKERS
from tierwatch.conventions.tool_spans import TOOL_NAME as TOOL_NAME
from tierwatch.conventions.tool_spans import TOOL_ONLY as TOOL_ONLY

TOOL_CALL_ID = (ours.TOOL_CALL_ID, "ai.toolCall.id", "tool.id")
RESULT = (
    ours.RESULT,
    "ai.toolCall.result",
    "tool_response",
    "output.value",
    "gen_ai.completion",
    "traceloop.entity.output",
)
# Pydantic AI's mark on a call that waits for approval.
DEFERRED = "pydantic_ai.tool.deferral.name"

AGENT = (ours.AGENT, "agent.name", "langsmith.metadata.lc_agent_name", "ai.telemetry.functionId")
# OTel's package for OpenAI Agents gives this name to every span but the agent's own.
PLACEHOLDER_AGENT = "OpenAI Agent"
# These conventions leave the key's last word to the user.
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
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.cache_write_input_tokens",
        "gen_ai.usage.details.cache_write_tokens",
        "llm.token_count.prompt_details.cache_write",
        "ai.usage.inputTokenDetails.cacheWriteTokens",
    ),
}
