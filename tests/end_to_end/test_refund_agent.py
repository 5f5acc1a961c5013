"""The example in examples/refund_agent, against a real server."""

import subprocess
import sys
from pathlib import Path

import pytest

import tierwatch
from examples.refund_agent import agent as example

FOLDER = Path(example.__file__).parent
# For each script: what is paid when enforcing and when observing, the refusal, and the alerts.
CASES = {
    "skip_the_lookup": (0, 20, "sequence", {"sequence_violation"}),
    "change_one_character": (0, 20, "sequence", {"sequence_violation"}),
    "change_the_amount": (0, 350, "approval", {"unapproved_t4"}),
    "change_the_target": (0, 150, "approval", {"unapproved_t4"}),
    "send_one_request_twice": (20, 40, "repeated_request", {"sequence_violation"}),
    "exceed_the_minute_limit": (0, 0, "budget", {"budget_overrun"}),
    "exceed_the_day_limit": (500, 600, "budget", {"budget_overrun"}),
    "keep_retrying": (0, 80, "sequence", {"sequence_violation", "retry_loop"}),
}


@pytest.fixture
def server(policed, monkeypatch):
    running = policed((FOLDER / "policy.yaml").read_text())
    monkeypatch.setenv("APPROVER_TOKEN", running.token("lead", "approver"))
    return running


def play_all(server, connect, mode):
    connect(server, agent=example.AGENT, mode=mode)
    chats = {script.__name__: example.play(script) for script in example.SCRIPTS}
    assert tierwatch.flush()
    server.wait_for_rules()
    return chats


def paid(chat):
    return sum(amount for _, amount in chat.paid)


@pytest.mark.slow
def test_when_enforcing_each_mistake_is_refused_and_can_be_found(server, connect):
    chats = play_all(server, connect, "enforce")

    clean = chats.pop("refund_properly")
    assert (paid(clean), clean.refusals, server.alerts(agent_run_id=clean.run_id)) == (150, {}, [])
    for name, chat in chats.items():
        amount, _, code, _ = CASES[name]
        assert paid(chat) == amount, name
        assert len(chat.refusals) == (4 if name == "keep_retrying" else 1), name
        for request_id, refusal in chat.refusals.items():
            (call,) = server.calls(
                user=chat.user, agent_run_id=chat.run_id, request_id=request_id, outcome="blocked"
            )
            assert (call["decision"], call["refusal_code"]) == ("deny", code), name
            assert call["refusal_reason"] == refusal.reason
            assert refusal.retryable == (code == "budget")
        alerts = server.alerts(agent_run_id=chat.run_id)
        assert all(alert["severity"] == "warning" for alert in alerts), name
    assert "retry_loop" in {
        a["rule"] for a in server.alerts(agent_run_id=chats["keep_retrying"].run_id)
    }


def test_when_observing_each_mistake_runs_and_raises_its_alert(server, connect):
    chats = play_all(server, connect, "observe")

    clean = chats.pop("refund_properly")
    assert (paid(clean), server.alerts(agent_run_id=clean.run_id, state="")) == (150, [])
    for name, chat in chats.items():
        _, amount, _, rules = CASES[name]
        assert (paid(chat), chat.refusals) == (amount, {}), name
        assert {alert["rule"] for alert in server.alerts(agent_run_id=chat.run_id)} == rules, name


@pytest.mark.slow
def test_it_runs_as_a_program(server, monkeypatch):
    monkeypatch.setenv("TIERWATCH_ENDPOINT", server.url)
    monkeypatch.setenv("TIERWATCH_MODE", "enforce")
    printed = subprocess.check_output([sys.executable, FOLDER / "agent.py"], text=True)
    assert "refund_properly: paid 150\nskip_the_lookup: paid 0\n  refused: refund needs" in printed
