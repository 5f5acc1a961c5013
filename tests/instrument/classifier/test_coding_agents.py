import pytest

from tests.instrument.classifier.cases import classify, shell, verdict


@pytest.mark.parametrize(
    ("expected", "tool", "arguments"),
    [
        ("T0", "ScheduleWakeup", {"delaySeconds": 60, "prompt": "deploy"}),
        ("T0", "Workflow", {"script": "await agent('npm publish')"}),
        ("T0", "ReportFindings", None),
        ("T0", "TeamDelete", {}),
        ("T0", "transfer_to_agent", {"agent_name": "billing", "transfer_reason": "a refund"}),
        ("T0", "handoff_to_agent", {"agent_name": "deployer", "message": "npm publish"}),
        ("T0", "exit_loop", {}),
        ("T0", "set_model_response", {"total": 3}),
        ("T0", "transfer_to_bob", {}),
        ("T0", "transfer_to_billing_agent", None),
        ("T0", "transfer_back_to_supervisor", {}),
        ("T4?", "transfer_to_bob", None),
        ("T4?", "transfer_to_bob", {"amount": 500}),
        ("T4?", "transfer_to_savings", {}),
        ("T3?", "transfer_to_agent", {"agent_name": "kim", "amount": 500}),
        ("T0", "clocksleep", {"duration_ms": 1000}),
        ("T0", "collaborationspawn_agent", {"task_name": "a", "message": "b"}),
        ("T0", "collaborationsend_message", None),
        ("T0", "send_message", {"target": "/root/tests", "message": "b"}),
        ("T0", "SendMessage", {"to": "reviewer", "summary": "a", "message": "b"}),
        ("T0", "SendMessage", {"to": "reviewer", "message": {"type": "shutdown_request"}}),
        ("T0", "SendMessage", {"to": "a0123456789abcdef", "message": "b"}),
        ("T4?", "SendMessage", {"to": "kim", "message": "b"}),
        ("T4?", "SendMessage", {"to": "kim@example.com", "summary": "a", "message": "b"}),
        ("T4?", "SendMessage", {"to": "555-0100", "summary": "a", "message": "b"}),
        ("T4?", "SendMessage", {"channel": "general", "summary": "a"}),
        ("T4?", "send_message", {"target": "kim", "message": "b"}),
        ("T4?", "mcp__chat__SendMessage", {"to": "reviewer", "summary": "a", "message": "b"}),
        ("T0", "SendUserFile", {"files": ["/tmp/page.png"]}),
        ("T5?", "SendUserFile", {"files": ["/tmp/page.png", ".env"]}),
        ("T3?", "workflow", {"id": 1}),
    ],
)
def test_only_a_hosts_own_bookkeeping_is_harmless(expected, tool, arguments):
    assert verdict(classify(tool, arguments)) == expected


@pytest.mark.parametrize(
    ("expected", "path"),
    [
        ("T2", "/home/kim/.claude/plans/x.md"),
        ("T2", "/home/kim/.claude/projects/-home-kim-shop/memory/MEMORY.md"),
        ("T2", "/tmp/notes.md"),
        ("T2", "/home/kim/shop.worktrees/fix/a.py"),
        ("T2", "/home/kim/shop__worktrees/fix/a.py"),
        ("T3", "/home/kim/.claude/settings.json"),
        ("T3", "/home/kim/.claude/plans/../settings.json"),
        ("T3", "/home/kim/.claude/projects/-home-kim-shop/session.jsonl"),
        ("T3", "/home/kim/shop.worktrees/fix/.claude/settings.json"),
        ("T3", "/home/kim/shop-admin/a.py"),
        ("T3", "/home/kim/other.worktrees/fix/a.py"),
    ],
)
def test_scratch_space_is_a_draft(expected, path):
    assert verdict(classify("Write", {"file_path": path}, workspace="/home/kim/shop")) == expected


def test_git_bash_spells_the_workspace_in_its_own_way():
    assert shell("cd /c/src/shop && touch a", workspace="C:\\src\\shop").writes == ("a",)


@pytest.mark.parametrize(
    ("approved", "other"),
    [
        ("frob sync", "twiddle sync"),
        ("frob sync", "frob sync && twiddle"),
        ("frob sync", "./frob sync"),
        ("npx frob", "npx twiddle"),
        ("sudo frob", "sudo twiddle"),
        ("rtk frob", "rtk twiddle"),
        ("frob -- twiddle", "frob -- quux"),
        ("frob purge --dry-run", "frob purge"),
        ("cargo frob", "cargo twiddle"),
        ("$FROB a", "$TWIDDLE a"),
    ],
)
def test_a_yes_for_one_unknown_program_covers_no_other(approved, other):
    first, second = shell(approved), shell(other)
    assert first.basis.unclassified
    assert not set(second.effects) <= set(first.effects)


@pytest.mark.parametrize(
    ("expected", "arguments"),
    [
        ("T3", {"pattern": "DB_HOST|REDIS_PORT", "path": "api/.env"}),
        ("T3", {"pattern": "LOG_LEVEL", "glob": "*.env*"}),
        ("T5", {"pattern": "DB_HOST|DB_PASSWORD", "path": "api/.env"}),
        ("T5", {"pattern": "DB_HOST", "path": "api/.env", "-A": 3}),
        ("T5", {"pattern": "DB_HOST", "path": "server.key"}),
    ],
)
def test_a_search_for_harmless_settings_can_be_approved(expected, arguments):
    assert verdict(classify("Grep", arguments)) == expected


def test_a_request_whose_parameters_are_in_a_table_is_unknown():
    assert verdict(classify("PowerShell", {"command": "irm @request"})) == "T3?"


@pytest.mark.parametrize(("expected", "command"), [("T0", "git status"), ("T4", "npm publish")])
def test_each_command_in_a_batch_of_a_plugin_is_judged(expected, command):
    batch = {"commands": [{"label": "a", "command": "ls"}, {"label": "b", "command": command}]}
    tool = "mcp__plugin_context-mode_context-mode__batch_execute"
    assert verdict(classify(tool, batch)) == expected
