import re
from pathlib import Path

import pytest

from tests.support.cli import tierwatch
from tierwatch.policy.loader import load_policy
from tierwatch.policy.profiles import policy_for


@pytest.fixture(autouse=True)
def _starter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert tierwatch("policy", "init").status == 0


def test_the_starter_is_valid_and_passes_its_tests():
    assert "3 rules" in tierwatch("policy", "check").out
    assert tierwatch("policy", "test") == (0, "5 tests passed.\n", "")


def test_the_starters_examples_are_valid_once_uncommented():
    policy = Path("policy.yaml")
    policy.write_text(re.sub(r"(?m)^  # ", "  ", policy.read_text()))
    assert "2 catalog tools, 1 agent, 1 sequence, 2 budgets" in tierwatch("policy", "check").out


@pytest.mark.parametrize("preset", ["coding", "business"])
def test_a_preset_passes_its_tests_and_its_examples_are_valid(preset):
    assert tierwatch("policy", "init", "mine.yaml", "--preset", preset).status == 0
    assert tierwatch("policy", "test", "mine.yaml").status == 0
    policy = Path("mine.yaml")
    policy.write_text(re.sub(r"(?m)^    # (?=mode:|rules:|  -)", "    ", policy.read_text()))
    assert '"enforce"' in tierwatch("policy", "check", "mine.yaml", "--json").out


def test_the_coding_preset_eases_no_production_and_enforces_there_too():
    tierwatch("policy", "init", "mine.yaml", "--preset", "coding")
    file = Path("mine.yaml")
    edited = file.read_text().replace("# mode:", "mode:")
    file.write_text(edited.replace("accept_attested: false", "accept_attested: true"))
    policy = load_policy(file)
    for environment in "", "dev", "prod", "Production", "prod-eu", "eu-prod-1":
        own = policy_for(policy, "codex", environment)
        assert own.tool_policy.accept_attested == (environment in ("", "dev"))
        assert own.mode == "enforce"


def test_init_overwrites_nothing():
    Path("policy.yaml").write_text("# mine")
    assert tierwatch("policy", "init").status == 2
    assert Path("policy.yaml").read_text() == "# mine"


def test_check_names_a_typo():
    Path("p.yaml").write_text("rules:\n- {tool: a, whne: {}, tier: T5}")
    message = "tierwatch: p.yaml:2: rule 1: unknown key `whne`. Did you mean `when`?\n"
    assert tierwatch("policy", "check", "p.yaml") == (2, "", message)


def test_a_failed_test_says_where_and_why():
    Path("policy.tests.yaml").write_text("tests:\n- {command: npm publish, tier: T1}")
    status, out, err = tierwatch("policy", "test")
    assert (status, err) == (1, "tierwatch: 1 of 1 test failed\n")
    assert out.startswith("policy.tests.yaml:2: npm publish\n  expected tier T1, got T4")


@pytest.mark.parametrize("tests", ["# none", "tests: []", "tests: [{command: ls}]"])
def test_tests_that_check_nothing_do_not_pass(tests):
    Path("policy.tests.yaml").write_text(tests)
    assert tierwatch("policy", "test").status == 2
