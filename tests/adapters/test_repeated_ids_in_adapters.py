"""A model that gives every call the same id gets no call past an adapter."""

import asyncio

import pytest
from agents import function_tool, set_trace_processors, set_tracing_disabled
from claude_agent_sdk import ClaudeAgentOptions, ToolResultBlock, UserMessage

from tests.adapters.stage import DEPLOY, MINT, READ
from tests.adapters.test_openai_agents_adapter import asking, resume, run_agent
from tierwatch.adapters.claude_agent_sdk.tool_uses import ToolUses
from tierwatch.adapters.openai_agents import approval_id, watch


class Session:
    """Calls the adapter's hooks as the Claude Agent SDK does."""

    def __init__(self, run):
        self.uses = ToolUses(ClaudeAgentOptions())
        self._hooks, self._run = self.uses.options().hooks, run

    def hook(self, name, command, **more):
        event = {"hook_event_name": name, "session_id": self._run, "tool_use_id": "Bash:0"}
        event |= {"tool_name": "Bash", "tool_input": {"command": command}} | more
        return asyncio.run(self._hooks[name][0].hooks[0](event, "Bash:0", None))

    def allows(self, command):
        return self.hook("PreToolUse", command) == {}

    def show_error(self):
        asyncio.run(self.uses.see(UserMessage([ToolResultBlock("Bash:0", "", is_error=True)])))


def test_claudes_open_call_does_not_answer_for_the_next_with_its_id(stage, run):
    session = Session(run)
    assert [session.allows(command) for command in (READ, MINT, DEPLOY)] == [True, False, False]
    stage.approve(stage.calls()[-1]["approval_id"])
    assert [session.allows(DEPLOY) for _ in range(2)] == [True, False]
    for _ in range(3):
        session.show_error()
    session.hook("PostToolUse", DEPLOY)
    session.hook("PostToolUse", READ)
    assert [verdict[:2] for verdict in stage.verdicts()] == [
        *(("T0", "ok"), ("T5", "blocked"), ("T4", "ok"), ("T4", "blocked"))
    ]


def test_claudes_late_error_does_not_end_the_next_call_with_its_id(stage, run):
    session = Session(run)
    assert session.allows("ls missing")
    session.hook("PostToolUseFailure", "ls missing", error="no such file")
    assert session.allows(READ)
    session.show_error()
    session.hook("PostToolUse", READ)
    assert [verdict[1] for verdict in stage.verdicts()] == ["error", "ok"]


@pytest.fixture
def untraced():
    set_trace_processors([])
    set_tracing_disabled(True)
    yield
    set_tracing_disabled(False)


def test_two_openai_runs_with_one_call_id_keep_their_own_requests(stage, bash, untraced):
    agents = [watch(asking(each, tools=[function_tool(bash)])) for each in (DEPLOY, "npm publish")]
    first, second = map(run_agent, agents)
    requests = [approval_id(result.interruptions[0]) for result in (first, second)]
    assert requests == [call["approval_id"] for call in stage.calls()]
    stage.approve(requests[0])
    resume(agents[0], first)
    assert stage.ran == [DEPLOY]
