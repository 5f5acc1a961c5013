"""Makes copies of an agent's tools that ask the gate. Each kind of tool is wrapped differently."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from agents import (
    ApplyPatchOperation,
    ApplyPatchResult,
    ApplyPatchTool,
    CustomTool,
    FunctionTool,
    LocalShellTool,
    RunContextWrapper,
    ShellTool,
    Tool,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
)
from agents.mcp import MCPServer
from agents.tool_context import ToolContext

from tierwatch.adapters.openai_agents.calls import RequestedCall
from tierwatch.adapters.openai_agents.hooks import Hooks, function_call, keep_open
from tierwatch.errors import Denied

GUARDRAIL = "tierwatch"

Context = RunContextWrapper[Any]
# Such a function takes the same parameters as a tool's `needs_approval`.
Describe = Callable[[Context, Any, str], RequestedCall]
Refusal = Callable[[str], Any]


@dataclass
class Watched:
    tool: Any
    describe: Describe | None = None

    def enable_interrupts(self) -> None:
        """Let a held call interrupt the run."""
        tool, describe = self.tool, self.describe
        if describe is None:
            return
        rule = tool.needs_approval

        async def needs_approval(context: Context, request: Any, call_id: str) -> bool:
            own = await _invoke(rule, context, request, call_id) if callable(rule) else rule
            return await describe(context, request, call_id).needs_a_person(bool(own))

        if isinstance(tool, FunctionTool) and not callable(rule):
            # If `needs_approval` is a function, the SDK interrupts every call whose arguments
            # validation would change. It does so only for its own invoker, so wrap that.
            tool.on_invoke_tool = partial(tool.on_invoke_tool)
        tool.needs_approval = needs_approval


def watched_tool(original: Tool) -> Watched:
    match original:
        case FunctionTool() if not _is_guarded(original):
            return _function(copy.copy(original))
        case ShellTool() if original.executor is not None:
            return _shell(copy.copy(original))
        case LocalShellTool():
            return _local_shell(copy.copy(original))
        case ApplyPatchTool():
            return _apply_patch(copy.copy(original))
        case CustomTool():
            return _custom(copy.copy(original))
    return Watched(original)


def watch_mcp_server(server: MCPServer) -> None:
    def describe(context: ToolContext[Any]) -> RequestedCall:
        requested = function_call(context)
        # An agent may put the server's name in front of the tool's.
        listed = [tool for tool in server.cached_tools or () if requested.tool.endswith(tool.name)]
        if listed:
            tool = max(listed, key=lambda tool: len(tool.name))
            requested.public_name, requested.tool = requested.tool, tool.name
            requested.definition = tool.model_dump(by_alias=True, mode="json")
        requested.server = server.name
        return requested

    if not _is_guarded(server):
        server.tool_input_guardrails = [_guardrail(describe), *(server.tool_input_guardrails or ())]


def _is_guarded(holder: FunctionTool | MCPServer) -> bool:
    return any(each.name == GUARDRAIL for each in holder.tool_input_guardrails or ())


def _guardrail(
    describe: Callable[[ToolContext[Any]], RequestedCall], tool: FunctionTool | None = None
) -> ToolInputGuardrail[Any]:
    async def check(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        requested = describe(data.context)
        if isinstance(data.agent.hooks, Hooks) and not _is_dry_run(data.context, requested, tool):
            try:
                keep_open(data.context, await requested.begin())
            except Denied as refusal:
                return ToolGuardrailFunctionOutput.reject_content(refusal.reason)
        return ToolGuardrailFunctionOutput.allow()

    return ToolInputGuardrail(check, name=GUARDRAIL)


def _is_dry_run(
    context: ToolContext[Any], requested: RequestedCall, tool: FunctionTool | None
) -> bool:
    """A run may try its guardrails before it interrupts, and again when the call is approved."""
    execution = context.run_config and context.run_config.tool_execution
    dry_runs = execution and execution.pre_approval_tool_input_guardrails
    unanswered = tool and tool.needs_approval and requested.frameworks_answer is None
    return bool(dry_runs and unanswered and not requested.is_decided)


def _function(tool: FunctionTool) -> Watched:
    guardrail = _guardrail(function_call, tool)
    tool.tool_input_guardrails = [guardrail, *(tool.tool_input_guardrails or ())]
    return Watched(
        tool, lambda context, given, id_: RequestedCall(context, tool.qualified_name, given, id_)
    )


def _shell(tool: ShellTool) -> Watched:
    execute = tool.executor

    def describe(context: Context, action: Any, call_id: str) -> RequestedCall:
        return RequestedCall(context, tool.name, {"commands": action.commands}, call_id)

    tool.executor = lambda request: _run(
        describe(request.ctx_wrapper, request.data.action, request.data.call_id), execute, request
    )
    return Watched(tool, describe)


def _local_shell(tool: LocalShellTool) -> Watched:
    execute = tool.executor

    def describe(context: Context, call: Any) -> RequestedCall:
        arguments = call.action.model_dump(exclude={"type"}, exclude_none=True)
        return RequestedCall(context, tool.name, arguments, call.call_id)

    tool.executor = lambda request: _run(
        describe(request.ctx_wrapper, request.data), execute, request
    )
    return Watched(tool)


def _custom(tool: CustomTool) -> Watched:
    invoke = tool.on_invoke_tool

    def describe(context: Context, text: str, call_id: str) -> RequestedCall:
        return RequestedCall(context, tool.name, {"input": text}, call_id)

    tool.on_invoke_tool = lambda context, text: _run(
        describe(context, text, context.tool_call_id), invoke, context, text
    )
    return Watched(tool, describe)


def _apply_patch(tool: ApplyPatchTool) -> Watched:
    def describe(context: Context, operation: ApplyPatchOperation, call_id: str) -> RequestedCall:
        given = {name: getattr(operation, name) for name in ("type", "path", "diff", "move_to")}
        arguments = {name: value for name, value in given.items() if value is not None}
        return RequestedCall(context, tool.name, arguments, call_id)

    tool.editor = _Editor(tool.editor, describe)
    return Watched(tool, describe)


@dataclass
class _Editor:
    theirs: Any
    describe: Describe

    async def _apply(self, operation: ApplyPatchOperation) -> Any:
        context = operation.ctx_wrapper or RunContextWrapper(None)
        requested = self.describe(context, operation, operation.call_id or "")
        failed = partial(ApplyPatchResult, "failed")
        return await _run(
            requested, getattr(self.theirs, operation.type), operation, refusal=failed
        )

    create_file = update_file = delete_file = _apply


async def _run(wanted: RequestedCall, body: Any, *given: Any, refusal: Refusal = str) -> Any:
    try:
        call = await wanted.begin()
    except Denied as denied:
        return refusal(denied.reason)
    call.has_started = True
    return await call.complete(_invoke(body, *given))


async def _invoke(function: Any, *given: Any) -> Any:
    result = function(*given)
    return await result if inspect.isawaitable(result) else result
