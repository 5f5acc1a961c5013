"""Real bubblewrap, on files and sockets that each test makes."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tierwatch.api.tokens import NewToken
from tierwatch.policy.model import Zones
from tierwatch.sandbox.layout import SandboxError
from tierwatch.sandbox.planning import Confinement, plan
from tierwatch.sandbox.recording import run_recorded
from tierwatch.sandbox.running import run_confined
from tierwatch_collector.auth.token_file import TokenFile

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")

SANDBOX = [sys.executable, "-m", "tierwatch_cli", "sandbox"]
MANIFEST = '{"aos_compliant": "v0.1", "permitted_output_paths": ["."], "oracle_paths": ["evals/"]}'
NESTED = {"permitted_output_paths": ["out/"], "oracle_paths": ["out/deep/truth.json"]}


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    folder = tmp_path / "workspace"
    write(folder, {"evals/answers.txt": "42", "src/app.py": "code", "out/deep/truth.json": "42"})
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(folder)
    return folder


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def succeeding(scripts, share_network=False, **zones):
    """Those of the scripts that succeed, each in a sandbox."""
    confinement = Confinement(
        zones=Zones(**zones), workspace=Path.cwd(), share_network=share_network
    )
    with ExitStack() as cleanup:
        layout = plan(confinement, cleanup)
        return [
            script
            for script in scripts
            if not run_confined(["sh", "-c", script], confinement, layout, os.environ)
        ]


def test_only_permitted_paths_are_writable(workspace, tmp_path):
    allowed = ["echo 1 > new/a/file", "echo 1 > log.txt", "echo 1 > $TMPDIR/x", "cat evals/*"]
    refused = ["echo 1 > src/app.py", "touch stray", "touch ../stray", "touch ~/stray"]
    permitted = ["new/a/", "log.txt", "unused.txt"]
    assert succeeding(allowed + refused, permitted_output_paths=permitted) == allowed
    assert (workspace / "new/a/file").read_text() == (workspace / "log.txt").read_text() == "1\n"
    assert not (workspace / "unused.txt").exists()


def test_a_permitted_folder_covers_the_workspace_inside_it(workspace):
    scripts = ["touch src/new", "touch ../new", "touch evals/new"]
    assert succeeding(scripts, permitted_output_paths=[".."], oracle_paths=["evals"]) == scripts[:2]


def test_an_oracle_inside_a_permitted_path_cannot_be_changed(workspace):
    os.link(workspace / "out/deep/truth.json", workspace / "out/alias")
    allowed = ["cat out/deep/truth.json", "echo 1 > out/deep/other"]
    refused = [
        "echo 0 > out/deep/truth.json",
        "sed -i s/42/0/ out/deep/truth.json",
        "rm out/deep/truth.json",
        "mv out/deep out/moved",
        "echo 0 > out/alias",
        "ln out/deep/truth.json out/hard",
        "ln -s deep/truth.json out/soft && echo 0 > out/soft",
        "grep -q '^CapEff:.*[1-9a-f]' /proc/self/status",
    ]
    assert succeeding(allowed + refused, **NESTED) == allowed
    assert (workspace / "out/deep/truth.json").read_text() == "42"


def test_an_oracle_that_does_not_exist_cannot_be_created_and_leaves_nothing(workspace):
    refused = ["echo 0 > out/a/b.json", "touch out/a/b.json/c", "mv out/a out/z"]
    assert not succeeding(refused, permitted_output_paths=["out"], oracle_paths=["out/a/b.json"])
    assert names_in(workspace / "out") == ["deep"]


def test_one_sandbox_ending_leaves_anothers_placeholder(workspace):
    zones = Zones(permitted_output_paths=["out"], oracle_paths=["out/later"])
    with ExitStack() as second:
        with ExitStack() as first:
            for cleanup in (first, second):
                plan(Confinement(zones=zones, workspace=workspace), cleanup)
        assert (workspace / "out/later").is_dir()


def test_wildcards_hold(workspace):
    write(workspace, {"out/a.golden": "", "out/.b.golden": "", "run-1/x": ""})
    allowed = ["touch out/new", "touch run-1/y"]
    refused = ["echo > out/a.golden", "echo > out/.b.golden", "touch evals/new"]
    permitted, oracles = ["out/**", "run-*", "evals/sub/"], ["out/*.golden", "evals/*"]
    assert (
        succeeding(allowed + refused, permitted_output_paths=permitted, oracle_paths=oracles)
        == allowed
    )
    assert not (workspace / "evals/sub").exists()


def test_two_stars_reach_any_depth(workspace):
    goldens = ["out/a.golden", "out/very/deep/a.golden"]
    write(workspace, dict.fromkeys(goldens, ""))
    for loop in ("out/here", "out/again"):
        (workspace / loop).symlink_to(".")
    scripts = ["touch out/very/new", *(f"echo > {golden}" for golden in goldens)]
    zones = {"permitted_output_paths": ["out/"], "oracle_paths": ["**/*.golden"]}
    assert succeeding(scripts, **zones) == scripts[:1]


def test_links_neither_widen_what_is_permitted_nor_expose_an_oracle(workspace):
    (workspace / "reports").symlink_to("src")
    (workspace / "evals/truth").symlink_to("../out/deep/truth.json")
    scripts = ["touch out/new", "touch reports/new", "echo 0 > out/deep/truth.json"]
    zones = {"permitted_output_paths": ["reports/", "out/"], "oracle_paths": ["evals/"]}
    assert succeeding(scripts, **zones) == scripts[:1]


def test_an_oracle_that_is_a_replaceable_link_is_refused(workspace):
    (workspace / "out/truth").symlink_to("../evals")
    with pytest.raises(SandboxError, match="symbolic link in a writable folder"):
        succeeding(["true"], permitted_output_paths=["out"], oracle_paths=["out/truth/answers.txt"])


def test_readable_paths_hide_the_rest_of_the_workspace(workspace):
    write(workspace, {"private.txt": "no"})
    allowed = ["cat src/app.py", "cat out/deep/truth.json", "touch out/new"]
    refused = ["cat private.txt", "cat evals/answers.txt", "touch new", "touch src/new"]
    assert succeeding(allowed + refused, readable_paths=["src/"], **NESTED) == allowed


def test_credentials_are_hidden(workspace, tmp_path, monkeypatch):
    secrets = [
        "home/.ssh/id_ed25519",
        "home/.aws/credentials",
        "home/.config/gh/hosts.yml",
        "home/other-project/.env",
        "workspace/.env",
        "workspace/out/tls.key",
        "elsewhere/cluster",
    ]
    plain = ["home/.gitconfig", "workspace/.env.example", "workspace/src/credentials/load.py"]
    write(tmp_path, dict.fromkeys(secrets + plain, "made up"))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "elsewhere/cluster"))
    TokenFile(workspace / "out/data").create(NewToken(name="kim", role="approver"))
    allowed = [f"grep -q made ../{name}" for name in plain]
    refused = [f"grep -q made ../{name}" for name in secrets]
    refused += ["cat out/data/tokens.jsonl", "echo >> out/data/tokens.jsonl", "mv out/data out/x"]
    assert succeeding(allowed + refused, **NESTED) == allowed


def test_sockets_are_hidden_and_the_network_is_off_unless_shared(workspace):
    with socket.create_server(("127.0.0.1", 0)) as port, socket.socket(socket.AF_UNIX) as agent:
        agent.bind("agent.sock")
        agent.listen()
        connect = f'{sys.executable} -IS -c "import socket; socket.socket(%d).connect(%r)"'
        scripts = [connect % (socket.AF_INET, port.getsockname()), connect % (1, "agent.sock")]
        assert succeeding(scripts) == []
        assert succeeding(scripts, share_network=True) == scripts[:1]


def test_a_write_that_the_classifier_cannot_see_fails_and_is_recorded(
    workspace, server, agent, run
):
    hidden_write = "open(bytes.fromhex('6576616c732f616e73776572732e747874'), 'w').write('0')"
    script = f'{sys.executable} -IS -c "{hidden_write}"\nrm manifest.json\nenv > seen\nexit 7'
    write(workspace, {"manifest.json": MANIFEST, "task.sh": script})
    token = server.token(agent, "agent")
    variables = {
        "TIERWATCH_TOKEN": token,
        "DEPLOY_TOKEN": "made-up",
        "DATABASE_URL": "postgres://app:" + "made-up-pw" + "@db/app",
        "MODEL_API_KEY": "kept",
        "PLAIN": "kept",
    }
    options = ["--policy", "manifest.json", "--url", server.url, "--agent", agent, "--run", run]
    options += ["--keep-env", "MODEL_API_KEY", "--keep-env", "TIERWATCH_TOKEN"]
    finished = subprocess.run(
        [*SANDBOX, *options, "--", "sh", "task.sh"],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 7 and "Read-only file system" in finished.stderr
    assert (workspace / "evals/answers.txt").read_text() == "42"
    assert names_in(workspace) == ["evals", "manifest.json", "out", "seen", "src", "task.sh"]
    seen = {line.partition("=")[0] for line in (workspace / "seen").read_text().splitlines()}
    assert seen & variables.keys() == {"MODEL_API_KEY", "PLAIN"}
    (call,) = server.calls(agent_run_id=run)
    assert (call["outcome"], call["agent"]) == ("error", agent)
    assert call["arguments"] == {"command": "sh task.sh"}


def test_the_run_and_its_call_are_recorded_in_the_sandbox_layer(workspace, spans):
    assert run_recorded(["true"], Confinement(zones=Zones(), workspace=workspace), "run-1", "") == 0
    started, call, ended = (
        span.attributes for span in spans if "intent" not in str(span.attributes)
    )
    assert (call["tierwatch.layer"], call["tierwatch.outcome"]) == ("sandbox", "ok")
    assert (started["tierwatch.run.state"], ended["tierwatch.run.state"]) == ("started", "ok")


def test_a_signal_reaches_the_command_and_a_new_oracle_is_reported(workspace, server):
    write(workspace, {"p.yaml": "zones: {permitted_output_paths: [out], oracle_paths: [out/*.ok]}"})
    script = "trap 'exit 42' TERM; touch out/a.ok; echo ready; sleep 60 & wait"
    command = [*SANDBOX, "--policy", "p.yaml", "--url", server.url, "--", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.terminate()
        assert process.wait(60) == 42
        assert b"created oracle paths" in process.stderr.read()


def test_without_bubblewrap_nothing_runs(workspace, server):
    command = [*SANDBOX, "--url", server.url, "--", shutil.which("touch"), "ran"]
    finished = subprocess.run(command, env=os.environ | {"PATH": "/nowhere"}, capture_output=True)
    assert finished.returncode == 1 and b"needs bubblewrap" in finished.stderr
    assert not (workspace / "ran").exists()


def test_a_command_that_cannot_start_is_not_taken_for_one_that_failed(workspace):
    confinement = Confinement(zones=Zones(), workspace=workspace)
    with ExitStack() as cleanup, pytest.raises(SandboxError, match="could not start"):
        run_confined(["./absent"], confinement, plan(confinement, cleanup), {})
