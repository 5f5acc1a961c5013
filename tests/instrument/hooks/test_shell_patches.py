"""The events have the shapes that Codex 0.177.4 sends. tests/real_hosts checks those."""

import pytest


def patch(path):
    return f"*** Begin Patch\n*** Add File: {path}\n+hi\n*** End Patch"


def command(path, start=""):
    return f"{start}apply_patch <<'EOF'\n{patch(path)}\nEOF"


def test_a_patch_sent_through_the_shell_is_one_call(codex, server):
    codex.before("Bash", command("a.md", "cd reports && "), call_id="outer")
    codex.in_every_event = {"parent_tool_use_id": "outer"}
    assert codex.before("apply_patch", patch("a.md")).returncode == 0
    codex.after()
    (call,) = codex.calls(server, "ok")
    assert (call["tool_name"], call["target"]) == ("Bash", "file:reports/a.md")


def test_a_patch_that_the_command_did_not_show_is_judged_by_itself(codex):
    codex.before("Bash", command("a.md"), call_id="outer")
    codex.in_every_event = {"parent_tool_use_id": "outer"}
    assert codex.before("apply_patch", patch(".codex/hooks.json")).returncode == 2


def test_a_refused_command_does_not_excuse_the_same_patch_sent_directly(codex):
    assert codex.before("Bash", command(".codex/hooks.json")).returncode == 2
    assert codex.before("apply_patch", patch(".codex/hooks.json")).returncode == 2


@pytest.mark.parametrize("start", ["cd evals && ", "cd 'evals' && "])
def test_zones_hold_for_the_command(codex, start):
    codex.declare_zones(permitted_output_paths=["./"])
    assert "evals/a.md" in codex.before("Bash", command("a.md", start)).stderr
