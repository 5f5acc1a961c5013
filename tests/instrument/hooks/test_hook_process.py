import select
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.hosts import FakeHost
from tests.support.server import eventually
from tierwatch.hooks.options import means_to_enforce


@pytest.mark.parametrize(
    ("stdin", "options", "cause"),
    [
        ("", [], "not JSON"),
        ('{"tool_input": {}}', [], "no `tool_name`"),
        (None, ["--polcy", "x"], "--polcy"),
        (None, ["--policy", "missing.yaml"], "missing.yaml"),
        (None, ["--policy", "typo.yaml"], "whne"),
        (None, ["--url", "nonsense"], "not a server address"),
    ],
)
def test_a_failure_blocks_only_when_enforcing(claude, stdin, options, cause):
    (claude.project / "typo.yaml").write_text("rules: [{tool: x, tier: T5, whne: {}}]")
    stdin = claude.event("PreToolUse", "Bash", "ls", "t1") if stdin is None else stdin
    for mode, status in (("enforce", 2), ("observe", 0)):
        done = claude.hook(stdin, "--mode", mode, *options)
        assert done.returncode == status and cause in done.stderr


def test_a_broken_manifest_fails_closed_and_loses_no_call(claude, server):
    (claude.project / "manifest.json").write_text('{"oracle_paths": ["evals/"')
    assert claude.before("Bash", "ls").returncode == 2
    assert claude.before("Bash", "ls", mode="observe").returncode == 0
    claude.calls(server, "blocked", "unknown")


@pytest.mark.parametrize(
    ("line", "variable", "enforcing"),
    [
        ("codex", "", False),
        ("codex --bad", "Enforce", True),
        ("codex --mode=enforce", "", True),
        ("codex --mode enforec", "", True),
        ("codex --mdoe enforce", "", True),
        ("codex --mode", "", True),
        ("codex --mode Observe --bad", "enforce", False),
    ],
)
def test_a_typo_does_not_turn_enforcing_off(line, variable, enforcing, monkeypatch):
    monkeypatch.setenv("TIERWATCH_MODE", variable)
    assert means_to_enforce(line.split()) is enforcing


def test_other_events_pass(claude):
    assert claude.hook('{"hook_event_name": "Stop"}', "--mode", "enforce").returncode == 0


def test_the_hook_keeps_its_own_deadline(claude):
    def start(mode):
        hasty = "import sys, tierwatch.hooks.process as p; p.DEADLINE = 0.5; p.main(sys.argv[1:])"
        command, pipe = [sys.executable, "-c", hasty, "codex", "--mode", mode], subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stderr=pipe, env=claude.environment)

    # Their input never comes.
    with start("enforce") as enforcing, start("observe") as observing:
        assert (enforcing.wait(60), observing.wait(60)) == (2, 0)
        assert b"not done within 0.5 s" in enforcing.stderr.read()


class Relay(socketserver.BaseRequestHandler):
    """The way to the server. While it is cut, each connection is dropped."""

    def handle(self):
        with socket.create_connection(self.server.onward) as onward, suppress(OSError):
            other = {self.request: onward, onward: self.request}
            while not self.server.is_cut:
                source = select.select(other, [], [])[0][0]
                if not (data := source.recv(65_536)):
                    return
                other[source].sendall(data)


@pytest.mark.slow
def test_an_outage_loses_no_call_and_lifts_no_limit(policed, tmp_path, request):
    server = policed("rules: [{command: 'make clean', tier: T5}]")
    relay = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)
    relay.onward, relay.is_cut, relay.daemon_threads = ("127.0.0.1", server.port), False, True
    threading.Thread(target=relay.serve_forever, args=(0.05,)).start()
    request.addfinalizer(relay.server_close)
    request.addfinalizer(relay.shutdown)
    host = FakeHost(tmp_path, f"http://127.0.0.1:{relay.server_address[1]}")

    assert host.before("Bash", "ls").returncode == 0
    host.calls(server, "unknown")
    relay.is_cut = True
    host.after()
    assert "forbidden" in host.before("Bash", "make clean").stderr
    assert "needs the gate" in host.before("Bash", "npm publish").stderr
    assert host.before("Bash", "npm publish", mode="observe").returncode == 0
    host.calls(server, "unknown")
    relay.is_cut = False
    assert host.before("Bash", "pwd").returncode == 0
    host.calls(server, "ok", "blocked", "blocked", "unknown", "unknown")


def test_a_collector_that_hangs_holds_up_no_observed_call(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        host = FakeHost(tmp_path, f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert host.before("Bash", "ls", mode="observe").returncode == 0
        # The hook has ended, and its courier still waits for an answer.
        connection, _ = silent.accept()
        with connection, connection.makefile("rb") as request:
            assert request.readline().startswith(b"POST /v1/traces")
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
            assert any(b"GET /api/v1/policy" in line for line in request)


def test_secrets_and_contents_reach_no_disk(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = FakeHost(tmp_path, f"http://127.0.0.1:{unused.getsockname()[1]}", "codex")
        host.environment["TIERWATCH_SPOOL_DIR"] = str(spool := tmp_path / "spool")
        secret = "ghp_" + "a1B2" * 9
        host.before("Bash", f"curl -H 'Authorization: Bearer {secret}' x.example", mode="observe")
        host.before("apply_patch", "*** Begin Patch\n*** Add File: a.md\n+my diary\n*** End Patch")
        host.after(tool_response="my output")

    def everything():
        try:
            kept = b"".join(map(Path.read_bytes, filter(Path.is_file, spool.rglob("*"))))
        except FileNotFoundError:  # A courier is moving them.
            return None
        return kept.count(b"execute_tool ") == 3 and kept

    assert not any(
        text.encode() in eventually(everything) for text in (secret, "my diary", "my output")
    )


def test_the_usual_path_imports_nothing_heavy(claude):
    claude.declare_zones()
    claude.before("Bash", "ls")
    claude.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    for done in (claude.before("Bash", "git status > reports/status.txt"), claude.after()):
        loaded = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
        assert done.returncode == 0 and "tierwatch" in loaded
        assert loaded.isdisjoint({"opentelemetry", "pydantic", "typer", "yaml", "google"})
        assert loaded.isdisjoint({"logging", "_ssl"})
