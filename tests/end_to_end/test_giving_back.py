"""A call that the gate allowed and that never ran uses up nothing, whenever the gate hears so."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

import tierwatch
from tests.instrument.fake_server import FakeServer
from tests.instrument.proxy import wire
from tests.support.hosts import FakeHost
from tests.support.server import eventually
from tierwatch.api.gate import GateRequest
from tierwatch.api.transport import JSON, PROTOBUF, Transport, Unreachable
from tierwatch.decision.gate_client import GateClient
from tierwatch.library.runtime import current_runtime

DEPLOY = {"command": "wrangler deploy"}
ONE_OF_EACH = """
budgets:
  - {name: total, measure: calls, per: run, limit: 1}
  - {name: slots, measure: concurrent_calls, per: run, limit: 1}
"""


@pytest.fixture
def deploy(agent, run):
    """Makes a new attempt at the same approved call."""
    return lambda: {
        "trace_id": secrets.token_hex(16),
        "span_id": secrets.token_hex(8),
        "receipt": secrets.token_hex(16),
        "agent": agent,
        "agent_run_id": run,
        "tool_name": "bash",
        "arguments": DEPLOY,
        "request_id": "r1",
    }


def check(server, request):
    return server.post("/api/v1/gate/check", request)["decision"]


def withdraw(server, request):
    proof = {key: request[key] for key in ("trace_id", "span_id", "receipt")}
    server.post("/api/v1/gate/finish", proof | {"outcome": "blocked"})


def ran(server, agent):
    calls = server.calls(agent=agent)
    return [call["approval_verdict"] for call in calls if call["outcome"] != "blocked"]


@pytest.mark.parametrize("same_ids", [False, True])
@pytest.mark.parametrize("order", ["swr", "wsr", "wrs"])
@pytest.mark.slow
def test_the_retry_runs_wherever_the_stalled_request_comes(
    policed, deploy, agent, run, order, same_ids
):
    """The order is of the stalled request, its withdrawal and the retry."""
    server, first = policed(ONE_OF_EACH), deploy()
    retry = first | {"receipt": "another"} if same_ids else deploy()
    server.grant(agent, run, "bash", DEPLOY)
    actions = {"s": (check, first), "w": (withdraw, first), "r": (check, retry)}
    answers = {step: actions[step][0](server, actions[step][1]) for step in order}
    assert answers["r"] == "allow"
    # A withdrawal that is sent again does not free what the retry has taken.
    withdraw(server, first)
    assert check(server, deploy()) == "deny"
    assert ran(server, agent) == ["verified"]


@pytest.mark.slow
def test_a_request_that_races_its_withdrawal_leaves_nothing_taken(policed, deploy, agent, run):
    server = policed(ONE_OF_EACH)
    server.grant(agent, run, "bash", DEPLOY)
    with ThreadPoolExecutor(3) as pool:
        for actions in permutations([check, withdraw, withdraw]):
            request = deploy()
            for done in [pool.submit(action, server, request) for action in actions]:
                done.result()
    assert check(server, deploy()) == "allow"


@pytest.mark.parametrize("agent_asks_first", [False, True])
@pytest.mark.slow
def test_an_agent_that_knows_a_hooks_span_ids_wins_nothing_back(
    policed, deploy, agent, run, agent_asks_first
):
    server, hooks = policed(ONE_OF_EACH), deploy()
    agents = hooks | {"receipt": "the agent's own"}
    server.grant(agent, run, "bash", DEPLOY)
    for request in (agents, hooks) if agent_asks_first else (hooks, agents):
        assert check(server, request) == "allow"
    withdraw(server, agents)
    withdraw(server, hooks | {"receipt": "a guess"})
    assert check(server, deploy()) == "deny"
    assert ran(server, agent) == ["verified"]

    withdraw(server, hooks)
    assert check(server, deploy()) == "allow"


def test_a_withdrawal_counts_after_a_restart(start_process, deploy, agent, run):
    server, first = start_process(policy=ONE_OF_EACH), deploy()
    server.grant(agent, run, "bash", DEPLOY)
    assert check(server, first) == "allow"
    server.kill()
    server.start()
    assert check(server, deploy()) == "deny"
    withdraw(server, first)
    assert check(server, deploy()) == "allow"
    assert ran(server, agent) == ["verified"]


def test_a_later_process_withdraws_before_its_retry(policed, deploy, agent, run, tmp_path):
    server, spool = policed(ONE_OF_EACH), tmp_path / "spool"
    server.grant(agent, run, "bash", DEPLOY)
    with server.stalled(), pytest.raises(Unreachable):
        GateClient(Transport(server.url, timeout=0.2), spool).check(GateRequest(**deploy()))
    eventually(lambda: ran(server, agent))
    assert GateClient(server.client(), spool).check(GateRequest(**deploy())).decision == "allow"
    assert list(tmp_path.glob("*/*")) == []


@pytest.mark.parametrize("retries_at_once", [False, True])
@pytest.mark.slow
def test_the_library_loses_nothing_to_a_stall(
    policed, connect, agent, run, monkeypatch, retries_at_once
):
    server = policed(ONE_OF_EACH)
    connect(server, mode="enforce")
    current_runtime().policy_watch.await_first_answer()
    approval = f"/api/v1/approvals/{server.grant(agent, run, 'bash', DEPLOY)}"
    with tierwatch.run(run):
        with server.stalled(), monkeypatch.context() as patch:
            patch.setattr(current_runtime().gate._transport, "timeout", 0.2)
            with pytest.raises(tierwatch.Denied) as refusal:
                tierwatch.call("bash", DEPLOY, request_id="r1").begin()
        assert (refusal.value.code, refusal.value.retryable) == ("gate_unreachable", True)
        if not retries_at_once:
            eventually(lambda: not current_runtime().gate._withdrawals.pending())
            assert server.get(approval)["state"] == "approved"
        with tierwatch.call("bash", DEPLOY, request_id="r1"):
            pass
    assert tierwatch.flush()
    assert [call["outcome"] for call in server.calls(agent=agent)] == ["blocked", "ok"]
    assert server.get(approval)["state"] == "used"
    server.wait_for_rules()
    assert server.alerts(agent=agent) == []


@pytest.fixture
def lossy(policed):
    """A relay to a real server. It loses the gate's first yes, and all withdrawals while `cut`."""
    relay = FakeServer()
    relay.real = policed(f"{ONE_OF_EACH}rules: [{{tool: 'mcp.*.ship', tier: T4}}]")
    relay.has_lost = relay.cut = False

    def forward(path, body):
        if relay.cut and path.endswith("/finish"):
            return 502, {}, b""
        kind = PROTOBUF if path == "/v1/traces" else JSON
        method = "POST" if body else "GET"
        answer = relay.real.client().request(method, path, body=body or None, content_type=kind)
        if path.endswith("/check") and b'"allow"' in answer and not relay.has_lost:
            relay.has_lost = relay.cut = True
            return 504, {}, b""
        return 200, {}, answer

    relay.intercept = forward
    yield relay.up()
    relay.close()


def approve_pending(server, run):
    (request,) = server.listed("/api/v1/approvals", agent_run_id=run, state="pending")
    return server.approve(request["approval_id"])["approval_id"]


@pytest.mark.slow
def test_the_hook_loses_nothing_to_a_lost_answer(lossy, tmp_path):
    server, host = lossy.real, FakeHost(tmp_path, lossy.url)

    def attempt():
        return host.before("Bash", DEPLOY, "--approval-timeout", "0")

    assert attempt().returncode == 2
    approve_pending(server, host.session)
    assert "gave no decision" in attempt().stderr
    lossy.cut = False
    assert attempt().returncode == 0
    host.after()
    assert host.calls(server, "blocked", "ok")[1]["approval_verdict"] == "verified"
    assert host.alerts(server) == []


@pytest.mark.slow
def test_the_proxy_loses_nothing_to_a_lost_answer(lossy, agent):
    server = lossy.real
    options = "--server-id", agent, "--agent", agent, "--url", lossy.url, "--mode", "enforce"
    proxy = wire.Proxy(*options, "--approval-timeout", "0", "--", *wire.SCRIPTED)
    try:
        assert proxy.ask(wire.call(1, "ship"))["result"]["isError"]
        approve_pending(server, server.calls(agent=agent)[0]["agent_run_id"])
        assert "gave no decision" in str(proxy.ask(wire.call(2, "ship")))
        lossy.cut = False
        assert "raw" in proxy.ask(wire.call(3, "ship"))["result"]
    finally:
        proxy.end()
    assert [call["outcome"] for call in server.calls(agent=agent)] == ["blocked", "ok"]
    server.wait_for_rules()
    assert server.alerts(agent=agent) == []
