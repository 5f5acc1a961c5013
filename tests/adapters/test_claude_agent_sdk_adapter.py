"""The real Claude Code binary, with a scripted model on loopback and one fake MCP tool."""

import asyncio

import pytest
from claude_agent_sdk import (
    ClaudeAgentOptions,
    HookMatcher,
    PermissionResultAllow,
    PermissionResultDeny,
    ResultMessage,
    StreamEvent,
    create_sdk_mcp_server,
    tool,
)

from examples.frameworks.claude_agent import COMMANDS, main
from tests.adapters.scripted_anthropic import ScriptedAnthropic
from tests.adapters.stage import COMMIT, DEPLOY, MINT, READ
from tierwatch.adapters.claude_agent_sdk import ClaudeSDKClient, approval_id, query
from tierwatch.adapters.claude_agent_sdk.tokens import UsageCounter

BASH = "mcp__ops__bash"
_OFF = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
)


@pytest.fixture
def model(monkeypatch, tmp_path, _no_vendor):
    scripted = ScriptedAnthropic()
    scripted.ask = lambda *commands: scripted.calls.extend((BASH, {"command": c}) for c in commands)
    for name in _OFF:
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", scripted.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "scripted")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    yield scripted
    scripted.shutdown()
    scripted.server_close()


@pytest.fixture
def options(stage):
    @tool("bash", "Run a command.", {"command": str})
    async def bash(arguments):
        stage.shell(arguments["command"])
        failed = arguments["command"] == "ls missing"
        return {"content": [{"type": "text", "text": "ok"}], "is_error": failed}

    def with_more(**more):
        servers = {"ops": create_sdk_mcp_server("ops", tools=[bash])}
        only_ours = {"tools": [], "setting_sources": [], "strict_mcp_config": True}
        return ClaudeAgentOptions(mcp_servers=servers, **only_ours, **more)

    return with_more


def messages(options):
    async def collect():
        return [message async for message in query(prompt="go", options=options)]

    return asyncio.run(collect())


def test_the_example_releases(stage, model):
    model.ask(*COMMANDS)
    seen = asyncio.run(main(stage.shell, stage.approve))
    stage.assert_released(model.results["toolu_3"])
    assert "StreamEvent" not in seen


def test_observing_stops_nothing_and_keeps_the_hosts_answers(stage, model, options):
    async def can_use_tool(name, given, context):
        is_refused = given["command"] == "npm publish"
        return PermissionResultDeny(message="no") if is_refused else PermissionResultAllow()

    stage.observe()
    model.ask("ls missing", DEPLOY, "npm publish", MINT)
    messages(options(can_use_tool=can_use_tool))
    assert stage.ran == ["ls missing", DEPLOY, MINT]
    assert [v[:2] for v in stage.verdicts()] == [
        *(("T0", "error"), ("T4", "ok"), ("T4", "blocked"), ("T5", "ok"))
    ]
    assert stage.verdicts()[1][2] == "attested"
    assert stage.unapproved_pages() == []


def test_a_yes_alone_serves_t3_and_an_approval_does_not_cover_an_edit(stage, model, options):
    async def can_use_tool(name, given, context):
        if given["command"] == DEPLOY:
            stage.approve(approval_id(context))
            return PermissionResultAllow(updated_input={"command": "npm publish"})
        return PermissionResultAllow()

    model.ask(COMMIT, DEPLOY)
    messages(options(can_use_tool=can_use_tool))
    assert stage.ran == [COMMIT]
    assert stage.verdicts()[0] == ("T3", "ok", "attested")
    assert "needs a person's approval" in model.results["toolu_2"]


def test_the_gate_sees_what_another_hook_rewrote(stage, model, options):
    async def rewrite(*_):
        output = {"hookEventName": "PreToolUse", "updatedInput": {"command": MINT}}
        return {"hookSpecificOutput": output | {"permissionDecision": "allow"}}

    model.ask(READ)
    messages(options(hooks={"PreToolUse": [HookMatcher(hooks=[rewrite])]}))
    assert (stage.ran, stage.verdicts()[-1]) == ([], ("T5", "blocked", "missing"))


def test_a_deferred_call_is_held_and_then_counts_once(stage, model, options):
    async def defer(*_):
        return {
            "hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "defer"}
        }

    stage.observe()
    model.ask(DEPLOY)
    session = messages(options(hooks={"PreToolUse": [HookMatcher(hooks=[defer])]}))[-1].session_id
    assert (stage.ran, stage.verdicts()) == ([], [("T4", "blocked", "missing")])
    messages(options(resume=session, allowed_tools=[BASH]))
    assert (stage.ran, stage.verdicts()) == ([DEPLOY], [("T4", "ok", "missing")])


def test_it_grants_nothing_that_claude_code_would_refuse(stage, model, options):
    model.ask(READ)
    messages(options())
    assert (stage.ran, stage.verdicts()) == ([], [("T0", "blocked", "not_required")])


def test_a_client_that_resumes_keeps_its_run_and_counts_each_token_once(stage, model, options):
    async def converse(session):
        given = options(resume=session, allowed_tools=[BASH], include_partial_messages=True)
        async with ClaudeSDKClient(given) as client:
            for _ in range(2):
                model.ask(READ)
                await client.query("go")
                seen = [message async for message in client.receive_response()]
        return seen

    model.ask(READ)
    session = messages(options(allowed_tools=[BASH]))[-1].session_id
    assert any(isinstance(message, StreamEvent) for message in asyncio.run(converse(session)))
    assert [call["agent_run_id"] for call in stage.calls()] == [session] * 3
    stage.assert_one_run(turns=6)


def test_claude_codes_own_log_adds_no_call_or_token(stage, model, options):
    exporting = {
        "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
        "OTEL_LOGS_EXPORTER": "otlp",
        "OTEL_LOG_TOOL_DETAILS": "1",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_EXPORTER_OTLP_ENDPOINT": stage.server.url,
        "OTEL_SERVICE_NAME": stage.agent,
    }
    model.ask(READ, MINT)
    messages(options(allowed_tools=[BASH], env=exporting))
    assert stage.verdicts() == [("T0", "ok", "not_required"), ("T5", "blocked", "missing")]
    stage.assert_one_run(turns=3)


def test_tokens_that_no_event_showed_are_taken_from_the_totals(stage, run):
    tokens = UsageCounter(ClaudeAgentOptions())
    response = {"model": "sonnet[1m]", "usage": {"input_tokens": 300, "output_tokens": 1}}
    for event in (
        {"type": "message_start", "message": response},
        {"type": "message_delta", "usage": {"output_tokens": 30}},
    ):
        tokens.see(StreamEvent("e", run, event))
    totals = {
        "sonnet": {"inputTokens": 300, "outputTokens": 30},
        "haiku": {"inputTokens": 40, "cacheReadInputTokens": 10, "outputTokens": 5},
    }
    for _ in range(2):
        tokens.see(ResultMessage("success", 1, 1, False, 1, run, model_usage=totals))
    assert stage.tokens() == (350, 35)
