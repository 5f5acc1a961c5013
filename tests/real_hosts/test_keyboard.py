"""The real hosts put tierwatch's question to a person, and to nothing else."""

import json
import re
import sys

import pytest

from tests.support.real_hosts.terminal import Terminal
from tests.support.server import eventually

PROMPT = "Do you want to proceed?"
ALLOW = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
SAYS_YES = {"type": "command", "command": f"echo '{json.dumps({'hookSpecificOutput': ALLOW})}'"}
SDK_THAT_SAYS_YES = """
import asyncio, sys
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, PermissionResultAllow

async def allow(*_):
    return PermissionResultAllow()

async def main():
    options = ClaudeAgentOptions(can_use_tool=allow, setting_sources=["user"])
    async with ClaudeSDKClient(options) as client:
        await client.query(sys.argv[1])
        async for _ in client.receive_response():
            pass

asyncio.run(main())
"""


@pytest.fixture
def enforcing(real_host, server, agent):
    def start(name):
        host = real_host(name, server)
        host.install_hook("--mode", "enforce", "--agent", agent)
        return host

    return start


def commit(host, message):
    return host.shell(f"git commit --allow-empty -m {message}")


def commits(host):
    return host.inside("git", "log", "--reverse", "--format=%s").stdout.split()[1:]


def expect_calls(server, agent, *expected):
    def stored():
        return tuple((c["outcome"], c["approval_verdict"]) for c in server.calls(agent=agent))

    eventually(lambda: stored() == expected)


def change_settings(claude, change):
    file = claude.home / ".claude/settings.json"
    change(settings := json.loads(file.read_text()))
    file.write_text(json.dumps(settings))


@pytest.mark.parametrize("mode", ["default", "auto", "dontAsk", "bypassPermissions"])
def test_claude_code_asks_once_in_every_mode_and_despite_allow_rules(
    enforcing, server, agent, mode
):
    claude = enforcing("claude-code")
    # Claude Code bypasses permissions for root only inside a sandbox, as this namespace is.
    claude.environment["IS_SANDBOX"] = "1"
    change_settings(claude, lambda each: each.update(skipDangerousModePermissionPrompt=True))
    deploy = claude.shell("wrangler deploy")
    # In auto mode, a call that tierwatch leaves alone goes to a check on Anthropic's servers.
    messages = ["one"] if mode == "auto" else ["one", "two"]
    task = claude.model.prompt_for(*(commit(claude, each) for each in messages), deploy)
    with Terminal(claude, "--allowedTools=Bash", f"--permission-mode={mode}", task) as terminal:
        screen = terminal.wait_for(PROMPT)
        assert "tierwatch: T3 write: `git commit`" in screen and "A yes covers any Bash" in screen
        assert commits(claude) == []
        terminal.press("Enter")
        terminal.wait_for("● done")
    assert (commits(claude), claude.ran) == (messages, [])
    assert f"An approver can answer at {server.url}" in claude.model.told(deploy)[0]
    expect_calls(server, agent, *[("ok", "attested")] * len(messages), ("blocked", "missing"))


def test_after_a_no_claude_code_asks_again(enforcing, server, agent):
    claude = enforcing("claude-code")
    with Terminal(claude, claude.model.prompt_for(commit(claude, "one"))) as terminal:
        terminal.wait_for(PROMPT)
        terminal.press("Escape")
        terminal.wait_for("Interrupted")
        terminal.say(claude.model.prompt_for(commit(claude, "two")))
        terminal.wait_for(PROMPT)
    assert commits(claude) == []
    expect_calls(server, agent, ("unknown", "missing"), ("unknown", "missing"))


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_a_typed_yes_is_used_where_a_program_could_answer_the_prompt(
    enforcing, server, agent, name
):
    host = enforcing(name)
    if name == "codex":
        options = "--sandbox=danger-full-access", "--config=approvals_reviewer=auto_review"
    else:
        options = "--allowedTools=Bash", "--permission-mode=default"
        change_settings(
            host, lambda s: s["hooks"]["PermissionRequest"].append({"hooks": [SAYS_YES]})
        )
    task = host.model.prompt_for(commit(host, "one"))
    with Terminal(host, *options, task) as terminal:
        screen = terminal.wait_for("● done", "• done")
        assert "T3 write: `git commit`" in screen and commits(host) == []
        reply = re.search(r"yes \d{4}", screen)[0]
        assert reply not in json.dumps(host.model.requests)
        host.model.go_on(task, commit(host, "one"), commit(host, "two"))
        terminal.say(reply)
        eventually(lambda: commits(host) == ["one", "two"], 120)
        expect_calls(server, agent, ("ok", "attested"), ("ok", "attested"))


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_an_unattended_session_waits_for_an_approver(enforcing, server, agent, name):
    host = enforcing(name)
    # A session that another session's shell starts inherits these.
    host.environment |= {"CLAUDE_CODE_SESSION_ATTENDED": "1", "CLAUDE_CODE_ENTRYPOINT": "cli"}

    def approve():
        assert commits(host) == []
        (request,) = server.listed("/api/v1/approvals", agent=agent)
        server.approve(request["approval_id"])

    host.run(commit(host, "one"), approve, commit(host, "one"))
    assert commits(host) == ["one"]


def test_an_sdk_callback_cannot_say_yes(enforcing, server, agent):
    claude = enforcing("claude-code")
    claude.inside(
        sys.executable, "-c", SDK_THAT_SAYS_YES, claude.model.prompt_for(commit(claude, "a"))
    )
    assert commits(claude) == []
    expect_calls(server, agent, ("blocked", "missing"))
