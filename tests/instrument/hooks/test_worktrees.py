"""In a git worktree, zones mean the worktree's own folders."""

import json
import subprocess

import pytest

from tests.support.hosts import FakeHost

PLACES = ".claude/worktrees/fix", ".worktrees/fix", "../elsewhere"


def add_worktree(host, place):
    script = f"git init -q && git commit -q --allow-empty -m a && git worktree add -q {place}"
    (host.home / ".gitconfig").write_text("[user]\nname = Dev\nemail = dev@example.com\n")
    subprocess.run(script, shell=True, check=True, cwd=host.project, env=host.environment)
    return (host.project / place).resolve()


def write(host, path):
    return host.before("Write", {"file_path": str(path), "content": ""})


@pytest.mark.parametrize(("place", "on_server"), [(PLACES[0], False), (PLACES[2], True)])
def test_permitted_folders_are_the_worktrees_own(policed, tmp_path, place, on_server):
    zones = {"permitted_output_paths": ["src/"]}
    server = policed(json.dumps({"zones": zones} if on_server else {}))
    claude = FakeHost(tmp_path, server.url)
    if not on_server:
        claude.declare_zones(**zones)
    worktree = add_worktree(claude, place)
    assert write(claude, worktree / "src/app.py").decision == ""
    claude.cwd = worktree
    assert claude.before("Bash", "echo x > src/app.py").decision == ""
    assert "may not be written" in write(claude, worktree / "docs/a.md").stderr
    calls = claude.calls(server, "unknown", "unknown", "blocked")
    assert [call["target"] for call in calls[:2]] == ["file:src/app.py"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("place", PLACES)
def test_an_oracle_and_the_hooks_setup_stay_read_only_from_either_side(claude, place):
    claude.declare_zones(permitted_output_paths=[".", "/"])
    worktree = add_worktree(claude, place)
    for own, other in ((claude.project, worktree), (worktree, claude.project)):
        claude.cwd = own
        assert "read-only" in write(claude, worktree / "evals/gold.json").stderr
        assert "read-only" in claude.before("Bash", f"echo x > {other}/evals/gold.json").stderr
    for name in ("manifest.json", ".claude/settings.json"):
        assert "own limits" in claude.before("Bash", f"echo x > {claude.project / name}").stderr


def test_another_repository_inside_the_project_is_no_worktree(claude):
    claude.declare_zones(permitted_output_paths=["src/"])
    claude.cwd = claude.project / "evals"
    (claude.cwd / ".git").mkdir()
    assert "read-only" in claude.before("Bash", "echo x > src/a.py").stderr
