"""LangChain and LangGraph: `create_agent(..., middleware=watched())`, or `tool_node(tools)`."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.prebuilt import ToolNode

from tierwatch.adapters.langchain.middleware import GateMiddleware, Middleware
from tierwatch.adapters.langchain.tokens import UsageHandler

__all__ = ["GateMiddleware", "UsageHandler", "tool_node", "watched"]


def watched(*middleware: Middleware) -> list[Middleware]:
    """Your middleware, then ours: last, so that it sees the arguments that the tool gets."""
    prompts = [each for each in middleware if isinstance(each, HumanInTheLoopMiddleware)]
    return [*middleware, GateMiddleware(prompts)]


def tool_node(tools: Sequence[Any], **options: Any) -> ToolNode:
    """A `ToolNode` for a hand-built graph. `UsageHandler` counts such a graph's tokens."""
    gate = GateMiddleware(shares_a_task=True)
    return ToolNode(
        tools, wrap_tool_call=gate.wrap_tool_call, awrap_tool_call=gate.awrap_tool_call, **options
    )
