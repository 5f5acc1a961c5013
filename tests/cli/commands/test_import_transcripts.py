"""A call counts once, whichever of the hook, the log and the transcript reported it."""

import json

import pytest

from tests.support.cli import tierwatch
from tests.support.hosts import FakeHost
from tests.support.server import eventually
from tests.support.transcripts import ClaudeCode, Codex, new_id


def send(server, path, *options):
    done = tierwatch("import", path, "--url", server.url, *options)
    assert done.status == 0, done.err


def totals(server, session):
    summary = server.summary(agent_run_id=session)
    return summary["calls"], summary["input_tokens"], summary["output_tokens"]


def test_a_growing_transcript_can_be_imported_again(server, tmp_path):
    session = ClaudeCode().call({"file_path": "/home/kim/site/a.py"}, "Write").call("npm publish")
    lines, history = session.lines, ("--history", "--token", server.token(new_id("a"), "admin"))
    for end in (1, 2, 5, 6, 6):
        session.lines = lines[:end]
        send(server, session.save(tmp_path / "1.jsonl"), *history)
    calls = server.calls(agent_run_id=session.session)
    assert [(c["agent"], c["risk_tier"], c["outcome"]) for c in calls] == [
        ("claude-code", "T2", "ok"),
        ("claude-code", "T4", "ok"),
    ]
    assert totals(server, session.session) == (2, 2000, 100)


@pytest.mark.parametrize("import_first", [True, False])
def test_the_hook_and_the_log_report_the_same_call(server, tmp_path, import_first):
    host, call_id = FakeHost(tmp_path, server.url), new_id("toolu_")
    ClaudeCode(host.session, host.project).call("npm publish", call_id=call_id).save(
        tmp_path / "transcripts/1.jsonl"
    )
    if import_first:
        send(server, tmp_path / "transcripts")
    logged = {"tool_name": "Bash", "tool_use_id": call_id, "success": "true"}
    host.send(
        server,
        host.record("tool_result", tool_input=json.dumps({"command": "npm publish"}), **logged),
        host.record("api_request", model="m", input_tokens=1000, output_tokens=70),
    )
    host.hook(host.event("PostToolUse", "Bash", "npm publish", call_id))
    eventually(lambda: server.calls(agent_run_id=host.session)[0]["user"], 15)
    for _ in range(2):
        assert totals(server, host.session) == (1, 1000, 70)
        send(server, tmp_path / "transcripts")


def test_a_call_in_a_codex_script_is_the_one_that_the_hook_refused(server, tmp_path):
    host = FakeHost(tmp_path, server.url, "codex")
    session = Codex(host.session, host.project).script(
        'await tools.exec_command({cmd: "cat .env"})',
        output="Script failed\nCommand blocked by PreToolUse hook",
        during=lambda: host.before("Bash", "cat .env", call_id=new_id("exec-")),
    )
    host.calls(server, "blocked")
    send(server, session.save(tmp_path / "1.jsonl"))
    assert [call["outcome"] for call in server.calls(agent_run_id=host.session)] == ["blocked"]


def test_a_patch_sent_through_the_shell_of_codex_is_one_call(server, tmp_path):
    command = "apply_patch <<'EOF'\\n*** Begin Patch\\n*** Add File: a\\n+hi\\n*** End Patch\\nEOF"
    item = {"type": "FileChange", "id": new_id("exec-"), "status": "completed"}
    session = Codex()
    item["changes"] = {f"{session.cwd}/a": {"type": "add"}}
    session.script(
        f'await tools.exec_command({{cmd: "{command}"}})',
        during=lambda: session.event("item_completed", item=item),
    )
    send(server, session.save(tmp_path / "1.jsonl"))
    (call,) = server.calls(agent_run_id=session.session)
    assert (call["tool_name"], call["target"]) == ("Bash", "file:a")


def test_a_folder_with_no_transcripts_is_refused(tmp_path):
    done = tierwatch("import", tmp_path, "--dry-run")
    assert (done.status, "holds no transcripts" in done.err) == (2, True)
