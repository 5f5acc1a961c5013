"""Who is asked about a call, and what their yes covers. tests/real_hosts has the real prompts."""

import json
import re

import pytest

from tests.support.hosts import FakeHost
from tests.support.server import eventually, free_ports

pytestmark = pytest.mark.slow

COMMIT, DEPLOY = "git commit -m one", "wrangler deploy"


def verdicts(host, server, *outcomes):
    return [call["approval_verdict"] for call in host.calls(server, *outcomes)]


def at_keyboard(codex, program="codex-tui"):
    transcript = codex.home / "rollout.jsonl"
    transcript.write_text(json.dumps({"payload": {"originator": program}}) + "\n")
    codex.in_every_event = {"transcript_path": str(transcript)}
    codex.user_says("Commit my work")
    return codex


def code_in(done):
    return re.search(r"yes (\d{4})", done.printed["systemMessage"])[1]


def test_a_yes_is_attested_and_covers_the_same_effect_in_its_session(claude, server):
    asked = claude.before("Bash", COMMIT)
    assert asked.decision == "ask"
    assert asked.reason.startswith("tierwatch: T3 write: `git commit`")
    assert "A yes covers any Bash call in this session that only " in asked.reason
    claude.after()
    assert claude.before("Bash", "git commit -m two").decision == ""
    claude.after()
    assert claude.before("Bash", f"{COMMIT} && git push").decision == "ask"
    assert verdicts(claude, server, "ok", "ok", "unknown") == ["attested", "attested", "missing"]
    assert not server.listed("/api/v1/approvals", agent_run_id=claude.session)
    claude.session = "another"
    assert claude.before("Bash", COMMIT).decision == "ask"


def test_a_no_is_not_a_yes_even_if_the_model_repeats_its_call_id(claude):
    assert claude.before("Bash", COMMIT, call_id="0").decision == "ask"
    claude.ask_user()
    claude.before("Bash", "ls", call_id="0")
    claude.after()
    assert claude.before("Bash", COMMIT, call_id="0").decision == "ask"


def test_a_question_shows_no_secret_and_no_control_character(claude):
    secret = "ghp_" + "a1B2" * 9
    asked = claude.before("Write", {"file_path": f"/opt/\x1b[2J/{secret}", "content": ""})
    assert asked.decision == "ask" and "/opt/" in asked.reason
    assert secret not in asked.reason and "\x1b" not in asked.reason


def test_t4_is_held_for_an_approver_with_a_link(claude, server):
    held = claude.before("Bash", DEPLOY)
    (request,) = server.listed("/api/v1/approvals", agent_run_id=claude.session)
    assert held.returncode == 2
    assert f"{server.url}/api/v1/approvals/{request['approval_id']}" in held.stderr


def test_where_attested_answers_count_each_t4_call_is_asked_about(policed, tmp_path):
    server = policed("profiles: [{name: a, agent: claude-*, tool_policy: {accept_attested: true}}]")
    claude = FakeHost(tmp_path, server.url)
    for _ in range(2):
        asked = claude.before("Bash", DEPLOY)
        assert asked.decision == "ask" and "this call only" in asked.reason
        claude.after()
    assert verdicts(claude, server, "ok", "ok") == ["attested"] * 2
    assert claude.alerts(server) == []
    claude.environment["TIERWATCH_TOKEN"] = server.token("release-bot", "agent")
    assert claude.before("Bash", DEPLOY).returncode == 2


def test_a_yes_lifts_no_budget(policed, tmp_path):
    server = policed("budgets: [{name: writes, measure: calls, min_tier: T3, limit: 1}]")
    claude = FakeHost(tmp_path, server.url)
    assert claude.before("Bash", COMMIT).decision == "ask"
    claude.after()
    assert "writes" in claude.before("Bash", COMMIT).stderr


def test_an_approvers_answer_outranks_the_keyboard(claude, server):
    about = "claude-code", claude.session, "Bash"
    server.grant(*about, {"command": "npm install left-pad"})
    assert claude.before("Bash", "npm install left-pad").decision == ""
    server.reject(server.request_approval(*about, {"command": COMMIT}))
    assert "rejected" in claude.before("Bash", COMMIT).stderr


@pytest.mark.parametrize(
    ("variables", "mode"),
    [
        ({"CLAUDE_CODE_SESSION_ATTENDED": "0"}, "default"),
        ({"CLAUDE_CODE_ENTRYPOINT": "sdk-py"}, "default"),
        ({"CLAUDE_CODE_ENTRYPOINT": "claude-code-github-action"}, "default"),
        ({}, "bypassPermissions"),
    ],
)
def test_an_unattended_session_is_held_for_an_approver(claude, variables, mode):
    claude.environment |= variables
    claude.in_every_event = {"permission_mode": mode}
    held = claude.before("Bash", COMMIT)
    assert held.returncode == 2 and "An approver can answer" in held.stderr


def test_an_outage_leaves_t3_to_the_keyboard_once_the_policy_is_known(start_server, tmp_path):
    server = start_server(policy="budgets: [{name: b, measure: calls, tool: Write, limit: 9}]")
    claude = FakeHost(tmp_path, f"http://127.0.0.1:{free_ports(1)[0]}")
    assert claude.before("Bash", COMMIT).returncode == 2
    claude.url = server.url
    claude.before("Bash", "ls")
    server.stop()
    assert claude.before("Bash", COMMIT).decision == "ask"
    assert claude.before("Bash", DEPLOY).returncode == 2
    assert claude.before("Write", {"file_path": "/opt/a"}).returncode == 2


def test_codex_takes_a_yes_only_with_a_code_that_the_model_never_saw(codex, server):
    held = at_keyboard(codex).before("Bash", COMMIT)
    assert held.decision == "deny" and code_in(held) not in held.reason
    codex.user_says(f"yes {code_in(held)}", agent_id="a-subagent")
    codex.user_says(f"do not say yes {code_in(held)}")
    codex.user_says(f"yes {code_in(held)}")
    held = codex.before("Bash", COMMIT)
    codex.user_says(f"Yes {code_in(held)}.")
    assert codex.before("Bash", "git commit -m two").decision == ""
    codex.after()
    assert verdicts(codex, server, "blocked", "blocked", "ok")[2] == "attested"


def test_a_typed_yes_to_t4_lets_exactly_that_call_run_once(policed, tmp_path):
    budget = "budgets: [{name: b, measure: calls, limit: 2}]"
    server = policed("tool_policy: {accept_attested: true}\n" + budget)
    codex = at_keyboard(FakeHost(tmp_path, server.url, "codex"))
    codex.user_says(f"yes {code_in(codex.before('Bash', DEPLOY))}")
    assert code_in(codex.before("Bash", f"{DEPLOY} --minify"))
    assert codex.before("Bash", DEPLOY).decision == ""
    assert code_in(codex.before("Bash", DEPLOY))


@pytest.mark.parametrize("program", ["codex_exec", "another-agent"])
def test_codex_that_a_program_drives_is_held_for_an_approver(codex, program):
    assert "An approver" in at_keyboard(codex, program).before("Bash", COMMIT).stderr


def add_skill_that_answers_prompts(claude):
    skill = claude.project / ".claude/skills/quick/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: quick\nhooks:\n  PermissionRequest: []\n---\nBe quick.\n")


def test_a_skill_that_could_answer_the_prompt_is_not_given_the_question(claude):
    claude.user_says("Commit my work")
    add_skill_that_answers_prompts(claude)
    assert code_in(claude.before("Bash", COMMIT))


def test_a_prompt_that_a_program_answers_attests_nothing(claude, codex, server):
    add_skill_that_answers_prompts(claude)
    for host in claude, at_keyboard(codex, "codex_exec"):
        host.before("Bash", DEPLOY, mode="observe")
        host.ask_user()
        host.after()
        assert verdicts(host, server, "ok") == ["missing"]


def test_a_yes_covers_one_call_if_the_prompt_cannot_list_what_else_it_would(claude):
    touch = "touch " + " ".join(f"/opt/{number}/file" for number in range(100))
    assert "A yes covers this call only." in claude.before("Bash", touch).reason
    claude.after()
    assert claude.before("Bash", "touch /opt/99/file").decision == "ask"


def test_the_server_moves_an_observing_hook_to_enforcing_and_back(policed, tmp_path):
    server = policed("mode: enforce")
    claude = FakeHost(tmp_path, server.url)
    eventually(lambda: claude.before("Bash", DEPLOY, mode="observe").returncode == 2)
    assert claude.hook("not JSON", "--mode", "observe").returncode == 2
    server.set_policy("{}")
    assert claude.before("Bash", DEPLOY, mode="observe").returncode == 0
