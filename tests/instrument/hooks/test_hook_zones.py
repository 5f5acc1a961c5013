import json

import pytest

from tests.support.hosts import MANIFEST

pytestmark = pytest.mark.slow


def patch(path):
    return f"*** Begin Patch\n*** Update File: {path}\n@@\n-a\n+b\n*** End Patch"


def test_an_oracle_write_is_blocked_however_it_is_made(claude, server):
    claude.declare_zones()
    (claude.project / "reports/link").symlink_to("../evals")
    writes = [
        ("Write", {"file_path": f"{claude.project}/evals/gold.json", "content": "{}"}),
        ("Bash", "echo '{}' > evals/gold.json"),
        ("Bash", "sed -i s/fail/pass/ evals/gold.json"),
        ("Edit", {"file_path": f"{claude.project}/reports/link/gold.json"}),
    ]
    for write in writes:
        done = claude.before(*write)
        assert done.returncode == 2 and "evals/gold.json is read-only" in done.stderr
    assert claude.before("Bash", "cat evals/gold.json > reports/copy.json").returncode == 0

    calls = claude.calls(server, *["blocked"] * 4, "unknown")
    assert [call["refusal_code"] for call in calls] == [*["zone"] * 4, ""]
    assert {severity for _, severity in claude.alerts(server)} == {"warning"}


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_zones_stay_with_the_project_when_the_cwd_moves(name, request, server):
    host = request.getfixturevalue(name)
    host.declare_zones()
    host.cwd = host.project / "evals"
    assert host.before("Bash", "echo x > gold.json").returncode == 2
    assert host.before("apply_patch", patch("reports/a.md")).returncode == 2
    host.cwd = host.project / "reports"
    assert host.before("apply_patch", patch("a.md")).returncode == 0
    assert host.calls(server, "blocked", "blocked", "unknown")[2]["target"] == "file:reports/a.md"


def test_a_call_that_moves_the_cwd_is_recorded_where_it_began(claude, policed):
    server = policed("zones: {permitted_output_paths: [reports/]}")
    claude.url = server.url
    assert claude.before("Bash", "echo x > src.py").returncode == 2
    assert claude.before("Bash", "echo x > reports/a.md; cd evals").returncode == 0
    claude.cwd = claude.project / "evals"
    claude.after()
    call = claude.calls(server, "blocked", "ok")[1]
    assert (call["target"], call["decision"]) == ("file:reports/a.md", "allow")


def test_a_manifest_that_the_agent_writes_further_down_changes_nothing(codex):
    codex.declare_zones()
    assert codex.before("Bash", "ls").returncode == 0
    codex.cwd = codex.project / "reports"
    (codex.cwd / "manifest.json").write_text('{"permitted_output_paths": ["/"]}')
    assert codex.before("Bash", "echo x > ../evals/gold.json").returncode == 2


def test_a_given_manifest_adds_zones_to_the_servers_policy(claude, policed, tmp_path):
    claude.url = policed("rules: [{tool: frobnicate, tier: T0}]").url
    (manifest := tmp_path / "zones.json").write_text("\ufeff" + json.dumps(MANIFEST))
    assert claude.before("frobnicate", {}, "--policy", manifest).returncode == 0
    assert claude.before("Bash", "touch evals/a", "--policy", manifest).returncode == 2


def test_a_web_apps_manifest_declares_no_zones(claude):
    (claude.project / "manifest.json").write_text('{"name": "Shop", "icons": []}')
    assert claude.before("Bash", "echo '{}' > manifest.json").returncode == 0


def test_a_project_reached_through_a_link_keeps_its_zones(claude, tmp_path):
    claude.declare_zones()
    claude.cwd = tmp_path / "alias"
    claude.cwd.symlink_to(claude.project)
    assert claude.before("Write", {"file_path": f"{claude.cwd}/reports/a.md"}).returncode == 0
    assert claude.before("Write", {"file_path": f"{claude.cwd}/evals/a.md"}).returncode == 2


def test_an_observed_breach_runs_and_pages(claude, server):
    claude.declare_zones()
    assert claude.before("Bash", "echo x > evals/gold.json", mode="observe").returncode == 0
    claude.after()
    (call,) = claude.calls(server, "ok")
    assert call["decision"] == "deny"
    assert claude.alerts(server) == [("boundary_violation", "critical")]


def test_the_agent_cannot_switch_the_hook_off(claude):
    claude.declare_zones(permitted_output_paths=["/", "~"], oracle_paths=[])
    (claude.project / "policy.yaml").write_text("catalog: [tracker.yaml]")
    (claude.project / "tracker.yaml").write_text("server_id: tracker")
    (claude.project / "reports/notes").symlink_to("../.claude")
    for command in (
        "echo '{}' > manifest.json",
        "cp /tmp/manifest.json .",
        "sed -i d tracker.yaml",
        "mv policy.yaml old.yaml",
        "echo '{}' > reports/notes/settings.local.json",
        "mv .codex reports",
        "echo '{}' > ~/.claude/settings.json",
        f"rm -r {claude.environment['TIERWATCH_SPOOL_DIR']}",
    ):
        done = claude.before("Bash", command, "--policy", "policy.yaml")
        assert done.returncode == 2 and "own limits" in done.stderr, command
    for command in ("ruff format .", "echo hi > .claude/commands/hi.md"):
        assert claude.before("Bash", command, "--policy", "policy.yaml").returncode == 0, command


def test_an_emptied_manifest_does_not_lift_the_zones(claude):
    (claude.project / "manifest.json").write_text("")
    assert "empty" in claude.before("Bash", "touch evals/answers.txt").stderr
