"""However a call reaches tierwatch, it has the same tier, target, digest and amount."""

import asyncio
import json
import secrets
from types import SimpleNamespace

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from claude_agent_sdk import ClaudeAgentOptions
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from mcp import Client
from mcp.server.mcpserver import MCPServer
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import tierwatch
from examples.frameworks import langchain_agent
from tests.instrument.proxy import wire
from tests.support import cli
from tests.support.hosts import FakeHost
from tests.support.server import eventually
from tests.support.spans import bash_span, export, tool_span
from tierwatch.adapters.claude_agent_sdk.tool_uses import ToolUses
from tierwatch.adapters.langchain import watched
from tierwatch.adapters.mcp import ClientWatch, watch_server
from tierwatch.adapters.openai_agents import watch
from tierwatch.adapters.otel import TaggingProcessor
from tierwatch.adapters.pydantic_ai import Tierwatch
from tierwatch.decision.checks.refusal import Code
from tierwatch.digests import arguments_digest

POLICY = """
rules: [{tool: [mcp.ops.transfer, mcp.ops.send_email], tier: T4}]
budgets:
  - {name: paid, measure: sum, argument: token_amount, tool: mcp.ops.transfer, per: agent,
     window: 1d, limit: 1000}
"""
REPOSITORY, SECRET, BODY = "acme/site", "correct-horse-battery", "The figures are attached."
CALLS = {
    "bash": {"command": "git push --force origin main"},
    "mcp__ops__transfer": {"account": "A-17", "token_amount": 125.0, "password": SECRET},
    "mcp__ops__send_email": {"to": "kim@example.com", "body": BODY},
}


def bash(command: str) -> str:
    """Pretend to run a command."""
    return "ok"


def transfer(account: str, token_amount: float, password: str) -> str:
    """Pretend to pay."""
    return "ok"


def send_email(to: str, body: str) -> str:
    """Pretend to write."""
    return "ok"


TOOLS = dict(zip(CALLS, (bash, transfer, send_email), strict=True))


def library(place):
    for tool, arguments in CALLS.items():
        with tierwatch.call(tool, arguments):
            pass


def langchain(place):
    model = langchain_agent.ScriptedModel()
    turns = [AIMessage("", tool_calls=[{"name": t, "args": CALLS[t], "id": t}]) for t in CALLS]
    model.messages = iter([*turns, AIMessage("done")])
    tools = [StructuredTool.from_function(run, name=name) for name, run in TOOLS.items()]
    create_agent(model, tools, middleware=watched()).invoke({"messages": ["go"]})


def openai_agents(place):
    agents.set_trace_processors([])
    turns = [[function_call(tool, CALLS[tool], call_id=tool)] for tool in CALLS]
    model = ScriptedModel([*turns, [assistant_message("done")]])
    tools = [agents.function_tool(run, name_override=name) for name, run in TOOLS.items()]
    asyncio.run(agents.Runner.run(watch(agents.Agent("ops", model=model, tools=tools)), "go"))


def pydantic(place):
    turns = (ToolCallPart(tool, arguments) for tool, arguments in CALLS.items())
    model = FunctionModel(lambda *_: ModelResponse([next(turns, TextPart("done"))]))
    tools = [pydantic_ai.Tool(run, name=name) for name, run in TOOLS.items()]
    asyncio.run(pydantic_ai.Agent(model, tools=tools, capabilities=[Tierwatch()]).run("go"))


def claude_agent_sdk(place):
    hooks = ToolUses(ClaudeAgentOptions()).options().hooks
    for tool, arguments in CALLS.items():
        for name in ("PreToolUse", "PostToolUse"):
            event = json.loads(place.host().event(name, tool, arguments, tool))
            asyncio.run(hooks[name][0].hooks[0](event, tool, None))


def call_over_mcp(server, *middleware):
    async def call_each():
        async with Client(server, middleware=list(middleware)) as client:
            for name, run in TOOLS.items():
                await client.call_tool(run.__name__, CALLS[name])

    for run in TOOLS.values():
        server.tool()(run)
    asyncio.run(call_each())


def mcp_client(place):
    call_over_mcp(MCPServer("ops"), ClientWatch("ops"))


def mcp_server(place):
    watch_server(server := MCPServer("ops"))
    call_over_mcp(server)


def claude_code_hook(place, name="claude-code"):
    host = place.host(name)
    for tool, arguments in CALLS.items():
        host.before(tool, arguments, "--agent", place.agent, mode="observe")
        host.after()


def codex_hook(place):
    claude_code_hook(place, "codex")


def proxy(place):
    options = "--server-id", "ops", "--agent", place.agent, "--url", place.server.url
    process = wire.Proxy(*options, "--", *wire.SCRIPTED)
    for name, run in TOOLS.items():
        process.ask(wire.call(1, run.__name__, CALLS[name]))
    process.end()


def tagging_processor(place):
    provider, exporter = TracerProvider(), OTLPSpanExporter(f"{place.server.url}/v1/traces")
    provider.add_span_processor(TaggingProcessor(SimpleSpanProcessor(exporter)))
    for tool, arguments in CALLS.items():
        stated = tool_span(tool, arguments, agent=place.agent).attributes
        attributes = {each.key: each.value.string_value for each in stated}
        provider.get_tracer("stock").start_span(tool, attributes=attributes).end()
    provider.shutdown()


def stock_spans(place):
    more = {"tierwatch.repository": REPOSITORY}
    place.server.send(*(tool_span(*call, agent=place.agent, more=more) for call in CALLS.items()))


def gate_request(place, tool, arguments):
    request = {"agent": place.agent, "agent_run_id": place.agent, "repository": REPOSITORY}
    request |= {"trace_id": secrets.token_hex(16), "span_id": secrets.token_hex(8)}
    return request | {"tool_name": tool, "arguments": arguments}


def gate(place):
    for tool, arguments in CALLS.items():
        request = gate_request(place, tool, arguments)
        place.server.approve(place.server.post("/api/v1/gate/check", request)["approval_id"])
        assert place.server.post("/api/v1/gate/check", request)["decision"] == "allow"


def imported_file(place):
    shared = {"agent": place.agent, "run": place.agent, "repository": REPOSITORY}
    rows = (shared | {"tool": tool, "arguments": CALLS[tool]} for tool in CALLS)
    # Another program's JSON may spell the same number without a fraction.
    (file := place.folder / "calls.jsonl").write_text(
        "\n".join(map(json.dumps, rows)).replace("125.0", "125")
    )
    assert cli.tierwatch("import", file, "--url", place.server.url).status == 0


@pytest.fixture
def place(policed, connect, agent, tmp_path, monkeypatch):
    server = policed(POLICY)
    project = FakeHost(tmp_path, server.url).project
    (project / ".git/config").write_text(f'[remote "origin"]\nurl = git@example.com:{REPOSITORY}')
    monkeypatch.chdir(project)
    connect(server)

    def host(name="claude-code"):
        return FakeHost(tmp_path, server.url, name)

    return SimpleNamespace(server=server, agent=agent, folder=tmp_path, host=host)


@pytest.mark.parametrize(
    "enter",
    [
        *(library, langchain, openai_agents, pydantic, claude_agent_sdk, mcp_client, mcp_server),
        *(claude_code_hook, codex_hook, proxy, tagging_processor, stock_spans, gate, imported_file),
    ],
)
def test_every_entrance_agrees(place, enter):
    enter(place)
    assert tierwatch.flush()

    def arrived():
        calls = place.server.calls(agent=place.agent)
        return len(calls) == len(CALLS) and calls

    calls = eventually(arrived, 15)
    assert [(call["risk_tier"], call["target"], call["repository"]) for call in calls] == [
        ("T4", "repo:acme/site remote:origin branch:main", REPOSITORY),
        ("T4", "account:A-17", ""),
        ("T4", "to:kim@example.com", ""),
    ]
    digests = [arguments_digest(*call) for call in CALLS.items()]
    trail = (line.get("call") or {} for line in place.server.listed("/api/v1/trail"))
    stored = {call.get("span_id"): call.get("arguments_digest") for call in trail}
    assert [stored[call["span_id"]] for call in calls] == digests
    assert SECRET not in json.dumps(calls) and BODY not in json.dumps(calls)

    def exceeds_budget(amount):
        request = gate_request(place, "mcp.ops.transfer", {"token_amount": amount})
        return place.server.post("/api/v1/gate/check", request)["code"] == Code.BUDGET

    eventually(lambda: exceeds_budget(875.01), 5)
    assert not exceeds_budget(875)


def test_a_riskier_stock_layer_leaves_our_repository_on_the_call(place):
    outer = bash_span("git push --force", agent=place.agent)
    ours = {"tierwatch.outcome": "ok", "tierwatch.repository": REPOSITORY}
    spans = outer, bash_span("git status", parent=outer, more=ours)
    place.server.send_bytes(export(*spans).SerializeToString())
    (call,) = place.server.calls(agent=place.agent)
    assert (call["risk_tier"], call["repository"]) == ("T4", REPOSITORY)
