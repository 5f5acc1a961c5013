"""Pydantic AI: `Agent(..., capabilities=[Tierwatch()])`."""

from dataclasses import dataclass
from typing import Any

from opentelemetry.trace import NoOpTracer
from pydantic_ai import ApprovalRequired, DeferredToolRequests, RunContext, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, WrapModelRequestHandler
from pydantic_ai.exceptions import CallDeferred, SkipToolExecution, ToolFailed
from pydantic_ai.messages import ModelResponse, NativeToolCallPart, ToolReturn
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from tierwatch import errors
from tierwatch.adapters._shared import FrameworkCall, count_tokens, record_hosted_call
from tierwatch.decision.jsonable import to_jsonable


@dataclass
class Tierwatch(AbstractCapability[Any]):
    # Whether a held call ends the run with `DeferredToolRequests`, or is refused as a tool result.
    # By default it does if the agent lists that among its output types.
    defer: bool | None = None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # A toolset gets the arguments after every capability's hooks have had their say.
        return _Gated(toolset, self.defer)

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ModelResponse:
        response = await handler(request_context)
        usage, run_id = response.usage, ctx.conversation_id
        count_tokens(
            response.model_name,
            usage.input_tokens,
            usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            provider=response.provider_name,
            run_id=run_id,
        )
        for part in response.parts:
            if isinstance(part, NativeToolCallPart):
                arguments = part.args_as_dict()
                record_hosted_call(
                    part.tool_name, arguments, run_id=run_id, call_id=part.tool_call_id
                )
        return response


@dataclass
class _Gated(WrapperToolset[Any]):
    defer: bool | None

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        definition = tool.tool_def
        from_mcp = {"meta", "annotations"} <= (metadata := definition.metadata or {}).keys()
        call = FrameworkCall(
            name,
            _as_the_model_writes(tool_args, definition),
            # A resumed run has a new run id, but the same conversation id.
            run_id=ctx.conversation_id,
            call_id=ctx.tool_call_id,
            attested=ctx.tool_call_approved,
            server=definition.toolset_id if from_mcp else None,
            annotations=metadata["annotations"] if from_mcp else None,
        )
        try:
            await call.begin_async()
        except errors.Denied as refusal:
            if isinstance(refusal, errors.ApprovalRequired) and self._defers(ctx):
                raise ApprovalRequired({"approval_id": refusal.approval_id}) from None
            raise ToolFailed(refusal.reason) from None
        try:
            # Pydantic AI's own span stays the current one, so the application's traces are whole.
            with call.inside(as_current_span=isinstance(ctx.tracer, NoOpTracer)):
                result = await super().call_tool(name, tool_args, ctx, tool)
            call.set_result(result.return_value if isinstance(result, ToolReturn) else result)
            return result
        except ApprovalRequired:
            call.set_paused()
            raise
        except (CallDeferred, SkipToolExecution):  # The tool has done its part.
            raise
        except BaseException as error:
            call.set_error(error)
            raise
        finally:
            await call.finish_async()

    def _defers(self, ctx: RunContext[Any]) -> bool:
        if self.defer is not None:
            return self.defer
        return ctx.agent is not None and _lists_deferral(ctx.agent.output_type)


def _lists_deferral(output_type: Any) -> bool:
    parts = output_type if isinstance(output_type, list | tuple) else None
    parts = parts or getattr(output_type, "__args__", ())
    return output_type is DeferredToolRequests or any(map(_lists_deferral, parts))


def _as_the_model_writes(validated: dict[str, Any], definition: ToolDefinition) -> dict[str, Any]:
    """Undo validation's nesting: it wraps a lone parameter's fields in that parameter's name."""
    arguments: dict[str, Any] = to_jsonable(validated)
    properties = definition.parameters_json_schema.get("properties", {})
    if len(arguments) == 1 and not arguments.keys() & properties.keys():
        (lone,) = arguments.values()
        if isinstance(lone, dict) and lone.keys() & properties.keys():
            return lone
    return arguments
