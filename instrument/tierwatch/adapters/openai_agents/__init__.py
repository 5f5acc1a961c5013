"""The OpenAI Agents SDK: `agent = watch(Agent(...))`."""

from typing import Any, TypeVar

from agents import Agent, ToolApprovalItem

from tierwatch.adapters.openai_agents.calls import HELD
from tierwatch.adapters.openai_agents.hooks import Hooks
from tierwatch.adapters.openai_agents.tools import watch_mcp_server, watched_tool
from tierwatch.conventions.arguments import parse_json

__all__ = ["approval_id", "watch"]

A = TypeVar("A", bound=Agent[Any])


def watch(agent: A, *, interrupt: bool = True) -> A:
    """Watch this agent, and those that it hands off to or uses as tools. Returns the agent.

    With `interrupt`, a held call is among `result.interruptions`. Without, the model is told.
    """
    if isinstance(agent.hooks, Hooks):
        return agent
    tools = [watched_tool(tool) for tool in agent.tools]
    agent.tools = [each.tool for each in tools]
    agent.hooks = Hooks(
        agent.hooks, [each.enable_interrupts for each in tools] if interrupt else []
    )
    for server in agent.mcp_servers:
        watch_mcp_server(server)
    # The SDK has no public way to these agents, and one that is missed would run unchecked.
    others = [getattr(tool, "_agent_instance", None) for tool in agent.tools]
    for handoff in agent.handoffs:
        reference = getattr(handoff, "_agent_ref", None)
        others.append(reference() if reference else handoff)
    for other in others:
        if isinstance(other, Agent):
            watch(other, interrupt=interrupt)
    return agent


def approval_id(interruption: ToolApprovalItem) -> str | None:
    """The approval request behind an interruption in this process, or None if the SDK caused it."""
    return HELD.get(interruption.call_id, parse_json(interruption.arguments or "{}"))
