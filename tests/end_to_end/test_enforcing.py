"""The library in enforce mode, against a real gate."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import tierwatch
from tests.support.server import eventually

DEPLOY = {"command": "wrangler deploy"}


def attempt(tool, arguments, **options):
    """None if the call ran, or else its refusal."""
    try:
        with tierwatch.call(tool, arguments, **options):
            return None
    except tierwatch.Denied as refusal:
        return refusal


def pending(server, agent):
    return eventually(
        lambda: server.get("/api/v1/approvals", agent=agent, state="pending")["items"]
    )[0]


def test_a_held_call_files_its_request_and_counts_as_run_once_resumed(server, connect, agent, run):
    connect(server, mode="enforce")
    with tierwatch.run(run, user="customer"):
        held = attempt("bash", DEPLOY)
        assert isinstance(held, tierwatch.ApprovalRequired)
        assert attempt("bash", DEPLOY).approval_id == held.approval_id

        request = pending(server, agent)
        assert (request["arguments"], request["missing"]) == (DEPLOY, ["business_owner"])
        server.approve(held.approval_id)
        assert attempt("bash", DEPLOY) is None
    assert tierwatch.flush()

    (call,) = server.calls(agent=agent)
    assert (call["outcome"], call["approval_verdict"], call["decision"]) == (
        "ok",
        "verified",
        "allow",
    )
    assert server.get(f"/api/v1/approvals/{held.approval_id}")["state"] == "used"
    assert server.alerts(agent=agent, state="") == []


def test_an_async_call_waits_for_its_approval(server, connect, agent, run):
    connect(server, mode="enforce")

    @tierwatch.tool(approval_timeout=30)
    async def bash(command):
        return "deployed"

    async def main():
        async with tierwatch.run(run):
            waiting = asyncio.ensure_future(bash("wrangler deploy"))
            await asyncio.to_thread(lambda: server.approve(pending(server, agent)["approval_id"]))
            return await waiting

    assert asyncio.run(main()) == "deployed"
    assert tierwatch.flush()
    assert [(c["outcome"], c["approval_verdict"]) for c in server.calls(agent=agent)] == [
        ("ok", "verified")
    ]


def test_a_rejected_call_is_denied_and_files_no_new_request(server, connect, agent, run):
    connect(server, mode="enforce")
    with tierwatch.run(run):
        path = f"/api/v1/approvals/{attempt('bash', DEPLOY).approval_id}/reject"
        server.post(path, {"reason": "not on a Friday"}, server.token("approver", "approver"))
        refusal = attempt("bash", DEPLOY)
    assert type(refusal) is tierwatch.Denied
    assert "not on a Friday" in refusal.reason
    assert len(server.get("/api/v1/approvals", agent=agent)["items"]) == 1


def test_a_blocked_t5_is_a_warning(server, connect, agent, run):
    connect(server, mode="enforce")
    assert not attempt("bash", {"command": "aws iam create-access-key"}).retryable
    assert tierwatch.flush()
    (alert,) = server.alerts(agent=agent)
    assert (alert["rule"], alert["severity"], alert["execution"]) == (
        "t5_attempt",
        "warning",
        "blocked",
    )


def test_only_the_listed_operations_run(policed, connect, agent):
    server = policed(f"agents: {{{agent}: {{operations: [calc, fs.read]}}}}")
    connect(server, mode="enforce")
    snippets = (
        "print(sum([1, 2, 3]))",
        "print(open('notes.txt').read())",
        "import os\nos.remove('notes.txt')",
        "import requests\nrequests.post('https://example.com/x', data='hi')",
    )
    refusals = [attempt("python", {"code": code}) for code in snippets]
    assert tierwatch.flush()

    assert refusals[:2] == [None, None]
    assert ["fs.delete" in refusals[2].reason, "net.post" in refusals[3].reason] == [True, True]
    assert [call["outcome"] for call in server.calls(agent=agent)] == [
        "ok",
        "ok",
        "blocked",
        "blocked",
    ]
    # The file is in a repository and the host is not, and each place has its own alert.
    assert sorted((a["rule"], *a["targets"]) for a in server.alerts(agent=agent)) == [
        ("boundary_violation", "file:notes.txt"),
        ("boundary_violation", "host:example.com"),
    ]


CONTAINERS = """
rules:
  - {tool: restart_container, environment: staging, tier: T3, approval: auto}
  - {tool: restart_container, tier: T4, target: "container:{id}"}
agents:
  "*-investigator": {max_tier: T1, network: [status.example.com]}
"""


def test_a_restart_runs_in_staging_and_waits_in_production(policed, connect, agent):
    server = policed(CONTAINERS)
    connect(server, mode="enforce", environment="staging")
    assert attempt("restart_container", {"id": "api"}) is None

    connect(server, mode="enforce", environment="production")
    assert isinstance(attempt("restart_container", {"id": "api"}), tierwatch.ApprovalRequired)
    assert pending(server, agent)["target"] == "container:api"


def test_an_investigator_reads_but_cannot_write(policed, connect, agent):
    connect(policed(CONTAINERS), mode="enforce", agent=f"{agent}-investigator")
    assert attempt("bash", {"command": "curl https://status.example.com/api"}) is None
    assert "may not reach" in attempt("bash", {"command": "curl https://other.example.com"}).reason
    assert "up to T1" in attempt("write_file", {"path": "a.txt", "content": "x"}).reason
    assert type(attempt("restart_container", {"id": "api"})) is tierwatch.Denied


def test_a_tokens_limits_hold_whatever_the_agent_calls_itself(policed, connect, agent):
    server = policed(CONTAINERS)
    connect(server, mode="enforce", token=server.token(f"{agent}-investigator", "agent"))
    assert "up to T1" in attempt("write_file", {"path": "a.txt", "content": "x"}).reason


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_zones_hold_through_dots_and_links(policed, connect, agent, tmp_path, monkeypatch, mode):
    server = policed("zones: {permitted_output_paths: [reports/], oracle_paths: [evals/]}")
    monkeypatch.chdir(tmp_path)
    for folder in ("reports", "evals"):
        (tmp_path / folder).mkdir()
    (tmp_path / "reports/link").symlink_to("../evals")
    connect(server, mode=mode)
    paths = ("reports/a.md", "evals/a.md", "reports/../evals/a.md", "reports/link/a.md", "src/a.py")
    refusals = [attempt("write_file", {"path": path, "content": "x"}) for path in paths]
    assert attempt("read_file", {"path": "evals/a.md"}) is None
    assert tierwatch.flush()

    assert [bool(refusal) for refusal in refusals] == [False] + [mode == "enforce"] * 4
    assert [call["decision"] for call in server.calls(agent=agent)] == [
        "allow",
        *["deny"] * 4,
        "allow",
    ]
    assert {alert["rule"] for alert in server.alerts(agent=agent)} == {"boundary_violation"}


def test_the_call_after_a_token_limit_is_passed_is_refused(policed, connect, run):
    connect(policed("budgets: [{name: t, measure: tokens, per: run, limit: 1000}]"), mode="enforce")
    refusals = []
    with tierwatch.run(run):
        for _ in range(3):
            tierwatch.record_usage(model="gpt-4o", input_tokens=400, output_tokens=100)
            refusals.append(attempt("bash", {"command": "ls"}))
    assert refusals[:2] == [None, None]
    assert "1,500 tokens used" in refusals[2].reason
    assert not refusals[2].retryable


@pytest.mark.slow
def test_fifty_threads_share_one_approval(server, connect, agent, run):
    connect(server, mode="enforce")
    approval_id = server.grant(agent, run, "bash", DEPLOY)
    with ThreadPoolExecutor(50) as pool:
        refusals = list(
            pool.map(
                lambda _: attempt("bash", DEPLOY, run_id=run, approval_id=approval_id), range(50)
            )
        )
    assert tierwatch.flush()

    assert refusals.count(None) == 1
    assert server.summary(agent=agent)["by_outcome"] == {
        "ok": 1,
        "blocked": 49,
        "error": 0,
        "unknown": 0,
    }
    assert server.alerts(agent=agent, rule="unapproved_t4", state="") == []
