import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.server import eventually

DEPLOY, MINT = "wrangler deploy", "aws iam create-access-key --user-name ci"


def held_for(done):
    assert done.returncode == 2
    return re.search(r"apr_\w+", done.stderr)[0]


@pytest.mark.slow
def test_the_events_of_a_call_are_one_call(claude, server):
    assert claude.before("Bash", "git status").returncode == 0
    claude.calls(server, "unknown")
    assert claude.after(tool_response={"stdout": "clean"}).returncode == 0
    claude.before("Bash", "pytest")
    claude.after("PostToolUseFailure", error="Exit code 1\nthe output of the tests")
    first, second = claude.calls(server, "ok", "error")
    assert (first["agent"], first["risk_tier"]) == ("claude-code", "T0")
    assert first["arguments"] == {"command": "git status"}
    assert second["error"] == "Exit code 1"


def test_t5_never_runs_and_t4_runs_once_approved(codex, server):
    assert "forbidden" in codex.before("Bash", MINT).stderr
    server.approve(held_for(codex.before("Bash", DEPLOY)))
    assert codex.before("Bash", DEPLOY).returncode == 0
    codex.after()
    assert codex.calls(server, "blocked", "ok")[1]["approval_verdict"] == "verified"
    assert codex.before("Bash", DEPLOY).returncode == 2
    assert codex.alerts(server) == [("t5_attempt", "warning")]


def test_a_held_call_that_returns_under_its_old_id_counts_as_run(claude, server):
    server.approve(held_for(claude.before("Bash", DEPLOY, call_id="deferred")))
    assert claude.before("Bash", DEPLOY, call_id="deferred").returncode == 0
    claude.after()
    (call,) = claude.calls(server, "ok")
    assert (call["approval_verdict"], call["decision"]) == ("verified", "allow")


def test_the_hook_can_wait_for_the_approver(claude, server):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(claude.before, "Bash", DEPLOY, "--approval-timeout", "30")
        pending = eventually(
            lambda: server.listed("/api/v1/approvals", agent_run_id=claude.session)
        )
        server.approve(pending[0]["approval_id"])
        assert waiting.result().returncode == 0


def test_an_observed_t4_pages_only_once_it_has_run(claude, server):
    done = claude.before("Bash", DEPLOY, mode="observe")
    assert (done.returncode, done.stderr) == (0, "")
    claude.calls(server, "unknown")
    assert claude.alerts(server) == [("unapproved_t4", "warning")]
    claude.after()
    claude.calls(server, "ok")
    assert claude.alerts(server) == [("unapproved_t4", "critical")]


@pytest.mark.slow
def test_a_yes_to_the_hosts_prompt_attests_that_call_only(claude, server):
    claude.before("Bash", DEPLOY, mode="observe")
    assert claude.ask_user().returncode == 0
    claude.after()
    claude.calls(server, "ok")
    assert claude.alerts(server) == [("unapproved_t4", "warning")]

    claude.before("Bash", DEPLOY, mode="observe")
    claude.ask_user()  # The user says no.
    claude.before("Bash", DEPLOY, mode="observe")
    claude.after()
    calls = claude.calls(server, "ok", "unknown", "ok")
    assert [call["approval_verdict"] for call in calls] == ["attested", "missing", "missing"]


@pytest.mark.slow
def test_the_hosts_log_of_a_rejection_withdraws_the_alert(claude, server):
    claude.before("Bash", DEPLOY, call_id="t1", mode="observe")
    claude.calls(server, "unknown")
    said = {"tool_name": "Bash", "tool_use_id": "t1", "decision": "reject", "source": "user_reject"}
    claude.send(server, claude.record("tool_decision", **said))
    (call,) = claude.calls(server, "blocked")
    assert (call["risk_tier"], call["error"]) == ("T4", "The user rejected this call.")
    assert claude.alerts(server) == []


@pytest.mark.slow
def test_a_call_in_both_the_hook_and_the_log_is_read_as_the_hook_saw_it(claude, server):
    arguments = {"file_path": f"{claude.project}/src/app.py", "content": "pass"}
    said = {"tool_name": "Write", "tool_use_id": "t1", "success": "true"}
    claude.before("Write", arguments, "--agent", "reviewer", call_id="t1")
    claude.send(server, claude.record("tool_result", tool_input=json.dumps(arguments), **said))
    claude.after()
    claude.before("Bash", "git commit -m fix", call_id="t2", mode="observe")
    said = {"tool_name": "Bash", "tool_use_id": "t2", "decision": "accept"}
    claude.send(server, claude.record("tool_decision", source="user_temporary", **said))
    claude.after()

    write, commit = claude.calls(server, "ok", "ok")
    assert (write["agent"], write["risk_tier"], write["target"]) == (
        "reviewer",
        "T2",
        "file:src/app.py",
    )
    assert (commit["approval_verdict"], commit["decision"]) == ("attested", "allow")


@pytest.mark.slow
def test_the_gate_hears_how_steps_and_slots_end(claude, policed):
    claude.url = policed("""
        rules: [{tool: "mcp.shop.*", tier: T0}]
        sequences:
          - {name: look-first, tool: mcp.shop.refund, after: mcp.shop.get, carry: {id: result.id}}
        budgets: [{name: one-at-a-time, measure: concurrent_calls, per: run, limit: 1}]
    """).url
    assert "look-first" in claude.before("mcp__shop__refund", {"id": "A-17"}).stderr
    assert claude.before("mcp__shop__get", {}, call_id="get").returncode == 0
    assert "one-at-a-time" in claude.before("Bash", "ls").stderr
    result = [{"type": "text", "text": '{"id": "A-17"}'}]
    claude.hook(claude.event("PostToolUse", "mcp__shop__get", {}, "get", tool_response=result))
    assert "look-first" in claude.before("mcp__shop__refund", {"id": "B-2"}).stderr
    assert claude.before("mcp__shop__refund", {"id": "A-17"}).returncode == 0


def test_a_tokens_agent_has_its_own_limits(claude, policed):
    server = policed("agents: {reader-bot: {max_tier: T1}}")
    claude.url = server.url
    claude.environment["TIERWATCH_TOKEN"] = server.token("reader-bot", "agent")
    assert "reader-bot may go up to T1" in claude.before("Bash", "touch a.md").stderr
