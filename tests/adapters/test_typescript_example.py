"""The TypeScript example against a real server. `make test-all` installs and compiles it."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.adapters.stage import DEPLOY, MINT, READ, RELEASED
from tests.support.server import free_ports

AGENT = Path(__file__).parents[2] / "examples/typescript/dist/agent.js"


def run_example(url, agent, token="", answer=None):
    """Returns what ran and what was refused. `answer` gets each request that waits."""
    assert AGENT.exists(), "run `make examples/typescript/dist/agent.js` first"
    settings = {"TIERWATCH_ENDPOINT": url, "TIERWATCH_AGENT": agent, "TIERWATCH_TOKEN": token}
    environment = os.environ | settings | {"OTEL_EXPORTER_OTLP_TIMEOUT": "10000" if answer else "1"}
    steps = []
    with subprocess.Popen(
        ["node", AGENT], env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            for line in process.stdout:
                word, subject = line.strip().split(": ")[:2]
                if word == "waiting":
                    answer(subject)
                else:
                    steps.append((word, subject))
            assert process.wait() == 0
        finally:
            process.kill()
    return steps


@pytest.mark.parametrize("with_token", [False, True])
def test_the_example_releases(server, agent, with_token):
    token = server.token(agent, "agent") if with_token else ""
    steps = run_example(server.url, agent, token, server.approve)
    assert steps == [("ran", READ), ("ran", DEPLOY), ("refused", MINT)]
    calls = server.calls(agent=agent)
    assert [(c["risk_tier"], c["outcome"], c["approval_verdict"]) for c in calls] == RELEASED
    assert [alert["rule"] for alert in server.alerts(agent=agent)] == ["t5_attempt"]


def test_a_rejected_call_does_not_run(server, agent):
    steps = run_example(server.url, agent, answer=server.reject)
    assert steps == [("ran", READ), ("refused", DEPLOY), ("refused", MINT)]


def test_nothing_runs_without_the_gate(agent):
    steps = run_example(f"http://127.0.0.1:{free_ports(1)[0]}", agent)
    assert steps == [("refused", command) for command in (READ, DEPLOY, MINT)]
