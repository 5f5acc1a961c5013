"""A model may give one id to many calls. Each is still a call, and counts once."""

import json
import os
import pwd
import random
import re
import time

import pytest

from tests.support.server import eventually

pytestmark = pytest.mark.slow

ID, DEPLOY = "Bash:0", "wrangler deploy"
COMMANDS = {"git status": "T0", "npm publish": "T4", "pytest": "T1", "ls": "T0"}
LOGIN = pwd.getpwuid(os.getuid()).pw_name


def held_for(done):
    assert done.returncode == 2
    return re.search(r"apr_\w+", done.stderr)[0]


def logged(host, event, command, **more):
    time.sleep(0.002)  # A log's clock counts milliseconds.
    parameters = json.dumps({"full_command": command})
    return host.record(event, tool_name="Bash", tool_use_id=ID, tool_parameters=parameters, **more)


def commands(calls):
    return [(call["arguments"]["command"], call["risk_tier"]) for call in calls]


def test_four_commands_with_one_id_are_four_calls_with_the_log_too(claude, server):
    records = []
    for command in COMMANDS:
        claude.before("Bash", command, call_id=ID, mode="observe")
        records.append(logged(claude, "tool_decision", command, decision="accept", source="config"))
        claude.after()
        records.append(logged(claude, "tool_result", command, success="true"))
    assert commands(claude.calls(server, *["ok"] * 4)) == list(COMMANDS.items())
    for record in reversed(records):
        claude.send(server, record)
        assert commands(server.calls(agent_run_id=claude.session)) == list(COMMANDS.items())
    assert claude.alerts(server) == [("unapproved_t4", "critical")]


def test_one_approval_runs_one_of_three_calls_with_one_id(claude, server):
    server.approve(held_for(claude.before("Bash", DEPLOY, call_id=ID)))
    statuses = [claude.before("Bash", DEPLOY, call_id=ID).returncode for _ in range(3)]
    assert statuses == [0, 2, 2]
    claude.after()
    assert claude.calls(server, "ok", "blocked", "blocked")[0]["approval_verdict"] == "verified"


@pytest.mark.parametrize("call_id", [ID, None])
def test_calls_that_overlap_or_never_end_keep_their_own_outcomes(claude, server, call_id):
    for command in ("ls", "pytest", "ls", "git status"):
        claude.hook(claude.event("PreToolUse", "Bash", command, call_id))
    claude.hook(claude.event("PostToolUseFailure", "Bash", "pytest", call_id, error="failed"))
    claude.hook(claude.event("PostToolUse", "Bash", "ls", call_id))
    calls = claude.calls(server, "unknown", "error", "ok", "unknown")
    assert [command for command, _ in commands(calls)] == ["ls", "pytest", "ls", "git status"]


def test_a_command_that_another_hook_rewrote_is_one_call(claude, server):
    claude.hook(claude.event("PreToolUse", "Bash", "git status", ID))
    claude.hook(claude.event("PostToolUse", "Bash", "git status --short", ID))
    claude.send(server, logged(claude, "tool_result", "git status --short"))
    claude.calls(server, "ok")


def test_a_logged_call_that_the_hook_missed_is_not_taken_for_another(claude, server):
    claude.before("Bash", "npm publish", call_id=ID, mode="observe")
    claude.calls(server, "unknown")
    claude.send(server, logged(claude, "tool_result", "ls"))
    assert commands(claude.calls(server, "unknown", "ok")) == [("npm publish", "T4"), ("ls", "T0")]


@pytest.mark.parametrize("seed", range(3))
def test_a_log_alone_gives_the_same_calls_in_any_order(claude, server, seed):
    records = []
    for source in ("user_reject", "user_reject", "user_temporary", "config"):
        decision = "reject" if source == "user_reject" else "accept"
        records.append(logged(claude, "tool_decision", DEPLOY, decision=decision, source=source))
        records.append(logged(claude, "tool_result", DEPLOY, decision_type=decision))
    records += [logged(claude, "tool_result", command) for command in ("ls", "ls")]
    for record in random.Random(seed).sample(records * 2, 2 * len(records)):
        claude.send(server, record)
        server.calls(agent_run_id=claude.session)
    calls = claude.calls(server, "blocked", "blocked", "ok", "ok", "ok", "ok")
    assert [call["approval_verdict"] for call in calls[2:4]] == ["attested", "missing"]


@pytest.mark.parametrize(("stated", "user"), [(" ", LOGIN), ("dana", "dana")])
def test_the_user_and_the_environment_reach_the_gate_and_the_span(claude, server, stated, user):
    claude.environment |= {"USER": "", "LOGNAME": "other", "TIERWATCH_USER": stated}
    claude.environment["TIERWATCH_ENVIRONMENT"] = "staging"
    request = server.get(f"/api/v1/approvals/{held_for(claude.before('Bash', DEPLOY))}")
    claude.before("Bash", "ls")
    for each in (request, *claude.calls(server, "blocked", "unknown")):
        assert (each["user"], each["environment"]) == (user, "staging")


def test_the_logs_tokens_count_for_the_user_that_the_hook_names(claude, policed, agent):
    server = policed("budgets: [{name: daily, measure: tokens, per: user, window: 1d, limit: 50}]")
    claude.url, claude.environment["TIERWATCH_USER"] = server.url, f"dana-{claude.session}"
    email = {"user.email": f"{claude.session}@example.com"}
    claude.send(server, claude.record("api_request", model="m", input_tokens=100, **email))
    eventually(lambda: "daily" in claude.before("Bash", "ls", "--agent", agent).stderr, 15)
    assert server.summary(agent=agent)["input_tokens"] == 100


def test_a_retry_with_a_reworded_description_runs_under_its_approval(claude, server):
    first, retry = ({"command": DEPLOY, "description": text} for text in ("Deploy", "Try again"))
    server.approve(held_for(claude.before("Bash", first)))
    assert claude.before("Bash", retry).returncode == 0
    claude.after()
    assert claude.calls(server, "ok")[0]["approval_verdict"] == "verified"


def test_the_log_leaves_the_hooks_repository_on_the_call(claude, server):
    claude.before("Bash", "git commit -m fix", call_id=ID, mode="observe")
    claude.calls(server, "unknown")
    claude.send(server, logged(claude, "tool_result", "git commit -m fix"))
    (call,) = claude.calls(server, "ok")
    assert (call["repository"], call["target"]) == (str(claude.project), f"repo:{claude.project}")
