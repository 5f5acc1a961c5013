"""The agent's hooks: they count tokens, and see a function tool start and end."""

from collections.abc import Callable
from typing import Any

from agents import (
    Agent,
    AgentHookContext,
    AgentHooks,
    FunctionTool,
    ModelResponse,
    RunContextWrapper,
    Tool,
    default_tool_error_function,
    get_current_span,
)
from agents.tool_context import ToolContext

from tierwatch.adapters._shared import Recent, count_tokens, is_enforcing, record_hosted_call
from tierwatch.adapters.openai_agents.calls import AgentCall, RequestedCall
from tierwatch.adapters.openai_agents.runs import RUN_OF_CALL, run_of
from tierwatch.conventions.arguments import parse_json

Context = RunContextWrapper[Any]

# These outputs report calls that no hook can stop. Each maps to the field that holds its input.
_UNGATED = {
    "code_interpreter_call": "code",
    "computer_call": "action",
    "file_search_call": "queries",
    "image_generation_call": "size",
    "web_search_call": "action",
}

_OPEN = Recent[AgentCall]()


def function_call(context: ToolContext[Any]) -> RequestedCall:
    arguments = parse_json(context.tool_arguments or "{}")
    return RequestedCall(context, context.qualified_tool_name, arguments, context.tool_call_id)


def keep_open(context: ToolContext[Any], call: AgentCall) -> None:
    _OPEN.put(_key(context), call)


class Hooks(AgentHooks[Any]):
    def __init__(self, theirs: AgentHooks[Any] | None, to_enable: list[Callable[[], None]]) -> None:
        self._theirs = theirs or AgentHooks()
        self._to_enable = to_enable

    async def on_llm_start(self, context: Context, agent: Agent[Any], *request: Any) -> None:
        # Only now is the mode known, since an agent is often made before `configure` is called.
        while self._to_enable and is_enforcing():
            self._to_enable.pop()()
        await self._theirs.on_llm_start(context, agent, *request)

    async def on_llm_end(
        self, context: Context, agent: Agent[Any], response: ModelResponse
    ) -> None:
        usage, run_id = response.usage, run_of(context)
        count_tokens(
            _model_name(agent),
            usage.input_tokens,
            usage.output_tokens,
            cache_read_tokens=usage.input_tokens_details.cached_tokens,
            cache_write_tokens=getattr(usage.input_tokens_details, "cache_write_tokens", 0),
            run_id=run_id,
        )
        for item in response.output:
            if call_id := getattr(item, "call_id", None):
                arguments = getattr(item, "arguments", None) or "{}"
                RUN_OF_CALL.put(call_id, parse_json(str(arguments)), run_id)
            _record_if_ungated(item, run_id)
        await self._theirs.on_llm_end(context, agent, response)

    async def on_tool_start(self, context: Context, agent: Agent[Any], tool: Tool) -> None:
        if isinstance(tool, FunctionTool) and isinstance(context, ToolContext):
            call = _OPEN.get(_key(context))
            if call is None or not call.is_open:
                # A tool that was added after `watch` has no guardrail. A refusal ends the run.
                call = await function_call(context).begin(ends_with_task=False)
                keep_open(context, call)
            call.has_started = True
        await self._theirs.on_tool_start(context, agent, tool)

    async def on_tool_end(
        self, context: Context, agent: Agent[Any], tool: Tool, result: object
    ) -> None:
        if isinstance(context, ToolContext) and (call := _OPEN.take(_key(context))):
            call.set_result(result)
            await call.finish_async(_handled_error(context, result))
        await self._theirs.on_tool_end(context, agent, tool, result)

    async def on_start(self, context: AgentHookContext[Any], agent: Agent[Any]) -> None:
        await self._theirs.on_start(context, agent)

    async def on_end(self, context: AgentHookContext[Any], agent: Agent[Any], output: Any) -> None:
        await self._theirs.on_end(context, agent, output)

    async def on_handoff(self, context: Context, agent: Agent[Any], source: Agent[Any]) -> None:
        await self._theirs.on_handoff(context, agent, source)


def _key(context: ToolContext[Any]) -> tuple[int, str, str, str]:
    return id(context.usage), context.tool_call_id, context.tool_name, context.tool_arguments


def _handled_error(context: Context, result: object) -> str | None:
    """Detect a failed tool. The SDK turns a tool's exception into an ordinary result."""
    if (span := get_current_span()) and span.error:
        return span.error["message"]
    default = default_tool_error_function(context, Exception())
    return default if isinstance(result, str) and result == default else None


def _model_name(agent: Agent[Any]) -> str:
    return agent.model if isinstance(agent.model, str) else getattr(agent.model, "model", "")


def _record_if_ungated(item: Any, run_id: str) -> None:
    kind, call_id = getattr(item, "type", ""), getattr(item, "id", None)
    if kind == "mcp_call":
        arguments, server = parse_json(item.arguments), item.server_label
        record_hosted_call(item.name, arguments, run_id=run_id, call_id=call_id, server=server)
    elif kind == "shell_call" and getattr(item.environment, "type", "local") != "local":
        arguments = {"commands": item.action.commands}
        record_hosted_call("shell", arguments, run_id=run_id, call_id=call_id)
    elif field := _UNGATED.get(kind):
        arguments = {field: getattr(item, field, None)}
        record_hosted_call(kind.removesuffix("_call"), arguments, run_id=run_id, call_id=call_id)
