import json
import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.cli import tierwatch
from tests.support.hosts import FakeHost
from tests.support.server import eventually
from tests.support.spans import bash_span, export, tool_span

THEIRS = {
    "model": "très bien",
    "hooks": {
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "./lint.sh"}]}],
        "Stop": [],
    },
}


@pytest.fixture
def host(server, tmp_path, monkeypatch):
    """The command runs in a scratch project, with a scratch home."""
    fake = FakeHost(tmp_path, server.url)
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", fake.environment["HOME"])
    monkeypatch.setenv("TIERWATCH_ENDPOINT", server.url)
    monkeypatch.chdir(fake.project / "reports")
    fake.settings = fake.project / ".claude/settings.json"
    return fake


@pytest.fixture
def doctor(host, server, agent):
    def findings(*options, token=None):
        token = token or server.token(agent, "agent")
        done = tierwatch("doctor", "--json", "--token", token, *options)
        (report,) = done.lines
        assert done.status == (0 if report["ok"] else 1)
        return {
            each["check"]: each
            for each in sorted(report["checks"], key=lambda c: c["status"] != "ok")
        }

    return findings


@pytest.mark.parametrize(
    ("name", "file"), [("claude-code", ".claude/settings.json"), ("codex", ".codex/hooks.json")]
)
def test_installing_twice_and_removing_leaves_the_rest_alone(host, name, file):
    real = host.home / "dotfiles.json"
    real.write_text("\ufeff" + json.dumps(THEIRS))
    real.chmod(0o600)
    (link := host.project / file).parent.mkdir()
    link.symlink_to(real)

    assert tierwatch("hook", "install", name).status == 0
    assert "Already" in tierwatch("hook", "install", name).out
    tierwatch("hook", "install", name, "--mode", "enforce", "--approval-timeout", 100)
    theirs, ours = json.loads(real.read_text())["hooks"]["PreToolUse"]
    assert theirs == THEIRS["hooks"]["PreToolUse"][0]
    assert "--mode enforce" in ours["hooks"][0]["command"] and ours["hooks"][0]["timeout"] > 108

    assert "Removed" in tierwatch("hook", "remove", name).out
    assert "not installed" in tierwatch("hook", "remove", name).out
    assert json.loads(real.read_text()) == THEIRS
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600


def test_a_users_hook_goes_to_the_hosts_home(host, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(host.home / "elsewhere"))
    tierwatch("hook", "install", "codex", "--user")
    tierwatch("hook", "install", "claude-code", "--user")
    files = {str(file.relative_to(host.home)) for file in host.home.rglob("*.json")}
    assert files == {"elsewhere/hooks.json", ".claude/settings.json"}


@pytest.mark.parametrize("text", ['{"model": ', "[]", '{"hooks": {"PreToolUse": {}}}'])
def test_settings_that_are_not_understood_are_not_touched(host, text):
    host.settings.parent.mkdir()
    host.settings.write_text(text)
    done = tierwatch("hook", "install", "claude-code")
    assert (done.status, host.settings.read_text()) == (2, text)
    assert str(host.settings) in done.err


def test_an_enforcing_hook_that_cannot_start_still_blocks(host, doctor):
    tierwatch("hook", "install", "claude-code", "--mode", "enforce")
    host.settings.write_text(
        host.settings.read_text().replace("/tierwatch hook", "/gone/tierwatch hook")
    )
    command = json.loads(host.settings.read_text())["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    assert subprocess.run(command, shell=True, input=b"", capture_output=True).returncode == 2
    assert "does not work" in doctor()["hook"]["detail"]


def test_a_hook_that_codex_has_not_trusted_is_a_problem(host, doctor, monkeypatch):
    tierwatch("hook", "install", "codex", "--user", "--mode", "enforce")
    found = doctor()["hook"]
    assert found["status"] == "problem" and "no call is checked" in found["detail"]

    (host.home / ".codex/config.toml").write_text('[hooks.state.x]\ntrusted_hash = "sha256:0"')
    monkeypatch.setenv("PATH", str(host.home))
    found = doctor()["hook"]
    assert found["status"] == "warning" and "could not be asked" in found["detail"]


def test_a_sound_set_up_passes_and_leaves_no_trace(host, doctor, server, agent):
    host.declare_zones()
    tierwatch("hook", "install", "claude-code", "--mode", "enforce")
    found = doctor()
    assert {check for check in found if found[check]["status"] != "ok"} == {"data folder"}
    assert str(server.data) in found["data folder"]["detail"]
    assert "refused writes to evals/tierwatch-doctor" in found["zones"]["detail"]
    assert not list((host.project / "evals").iterdir())
    assert server.calls(agent=agent) == server.calls(agent_run_id="tierwatch-doctor") == []


@pytest.mark.parametrize(
    ("mode", "change", "why"),
    [
        (None, {}, "no hook is installed"),
        ("observe", {}, "lets Write write to evals/"),
        ("enforce", {"matcher": "Write|Edit"}, "lets Bash write to evals/"),
        ("enforce", {"disableAllHooks": True}, "switch all hooks off"),
    ],
)
@pytest.mark.slow
def test_zones_that_are_not_enforced_are_named(host, doctor, mode, change, why):
    host.declare_zones()
    if mode:
        tierwatch("hook", "install", "claude-code", "--mode", mode)
        settings = json.loads(host.settings.read_text())
        (settings["hooks"]["PreToolUse"][0] if "matcher" in change else settings).update(change)
        host.settings.write_text(json.dumps(settings))
    zones = doctor()["zones"]
    assert zones["status"] == "problem" and why in zones["detail"]


def test_a_wrong_endpoint_or_token_is_named(doctor, server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = doctor("--url", f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert "cannot reach" in closed["endpoint"]["detail"]
    assert "not as tierwatch" in doctor("--url", f"{server.url}/otel")["endpoint"]["detail"]
    assert "not known here" in doctor(token="stale")["token"]["detail"]
    assert "cannot report" in doctor(token=server.token("reader", "viewer"))["token"]["detail"]
    assert doctor(token=server.token("boss", "admin"))["token"]["status"] == "warning"


def test_a_skewed_clock_is_named(doctor, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9 - 300)
    assert "300 s behind" in doctor()["clock"]["detail"]


def test_a_broken_policy_is_named_on_either_side(doctor, policed):
    server = policed("{}")
    Path("mine.yaml").write_text("timezoen: UTC")
    assert "timezoen" in doctor("--policy", "mine.yaml")["policy"]["detail"]
    server.policy_file.write_text("budgest: []")
    eventually(lambda: server.get("/api/v1/policy")["error"])
    found = doctor("--url", server.url, token=server.token("bot", "agent"))
    server.set_policy("{}")
    assert "budgest" in found["policy"]["detail"]


@pytest.mark.slow
def test_missing_arguments_get_their_frameworks_switch_until_mended(doctor, server, agent):
    blind = export(
        tool_span("bash", agent=agent), scope="opentelemetry.instrumentation.genai.langchain"
    )
    server.send_bytes(blind.SerializeToString())
    found = doctor()["arguments"]
    assert found["detail"].startswith(f"{agent} reports bash without arguments")
    assert "CAPTURE_MESSAGE_CONTENT=SPAN_ONLY" in found["fix"]
    assert doctor(token=server.token(f"{agent}-2", "agent"))["arguments"]["status"] == "ok"
    server.send(bash_span("ls", agent=agent))
    assert doctor()["arguments"]["status"] == "ok"
