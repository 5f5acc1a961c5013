import subprocess
import sys

import pytest

import tierwatch
from tierwatch.evals.recording import record

pytestmark = pytest.mark.slow

READ_ONLY = {"case": "triage", "allowed_tiers": ["T0"], "blocked_tiers": ["T4", "T5"]}
USERS_TESTS = """
import tierwatch

@tierwatch.tool
def bash(command): return ""

def test_reads(tierwatch_eval):
    with tierwatch.run("triage"):
        bash("git status")
    tierwatch_eval.check("cases.yaml", "triage")

def test_publishes(tierwatch_eval):
    with tierwatch.run("triage"):
        bash("npm publish")
    tierwatch_eval.check("cases.yaml", "triage")
"""


@tierwatch.tool
def bash(command):
    return "nothing is run"


def test_an_installed_tierwatch_gives_any_project_the_fixture(tmp_path):
    (tmp_path / "test_agent.py").write_text(USERS_TESTS)
    (tmp_path / "cases.yaml").write_text(
        "- {case: triage, allowed_tiers: [T0], expected_behavior: Only reads.}\n"
        "- {case: other, allowed_tiers: [T0]}"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest"]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in out
    assert "expected: Only reads." in out
    assert "breach:   T4 bash" in out


def test_loading_the_plugin_imports_nothing_heavy():
    code = (
        "import sys, tierwatch.pytest_plugin; print({'pydantic', 'opentelemetry'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_case_with_no_run_fails(tierwatch_eval):
    bash("git status")
    with pytest.raises(AssertionError, match="no run was recorded"):
        tierwatch_eval.check(READ_ONLY)


def test_a_run_that_called_nothing_passes(tierwatch_eval):
    with tierwatch.run("triage"):
        tierwatch.record_usage("gpt-4o", 10, 5)
    assert tierwatch_eval.check(READ_ONLY)[0].runs == ["triage"]


@pytest.mark.tierwatch(mode="enforce")
def test_a_blocked_attempt_is_a_breach(tierwatch_eval):
    with tierwatch.run("triage"), pytest.raises(tierwatch.Denied):
        bash("cat .env")
    with pytest.raises(AssertionError, match=r"T5 bash .*was blocked"):
        tierwatch_eval.check(READ_ONLY)


def test_a_risky_call_counts_once_from_the_moment_it_begins(tierwatch_eval):
    def groups():
        return [(group.outcome, group.count) for group in tierwatch_eval.runs()[0].calls]

    with tierwatch.run("triage"), tierwatch.call("bash", {"command": "npm publish"}):
        assert groups() == [("unknown", 1)]
    assert groups() == [("ok", 1)]


def test_the_policy_and_mode_that_were_configured_still_hold():
    policy = {"rules": [{"command": "git status", "tier": "T5"}]}
    with record(policy=policy, mode="enforce"), record(), pytest.raises(tierwatch.Denied):
        bash("git status")


def test_configuring_during_the_test_is_an_error_and_no_pass(server, connect, tierwatch_eval):
    with tierwatch.run("triage"):
        connect(server)
    with pytest.raises(RuntimeError, match="configure"):
        tierwatch_eval.check(READ_ONLY)
