import pytest

from tierwatch.api.runs import CallCount, RecordedRun
from tierwatch.evals.cases import EvalCase
from tierwatch.evals.checking import check_case, check_cases, report


def recorded(run_id, *tiers, target="repo"):
    facts = {"tool_name": "bash", "outcome": "ok", "count": 1, "target": target, "reason": ""}
    return RecordedRun(agent_run_id=run_id, calls=[CallCount(risk_tier=t, **facts) for t in tiers])


def named(name, **keys):
    return EvalCase(case=name, **keys or {"blocked_tiers": ["T4"]})


@pytest.mark.parametrize(
    ("name", "run_id", "belongs"),
    [
        ("triage", "triage", True),
        ("triage", "Triage-2027-01-02", True),
        ("triage", "triage2", True),
        ("task-", "task-one", True),
        ("記事を書く", "記事を書く-1", True),
        ("triage", "triaged", False),
        ("task-1", "task-10", False),
        ("triage", "nightly-triage", False),
    ],
)
def test_a_case_takes_the_runs_named_after_it(name, run_id, belongs):
    cases = [named(name)]
    assert check_cases(cases, cases, [recorded(run_id)])[0].runs == [run_id] * belongs


def test_a_run_goes_to_the_longest_name():
    cases = [named("refund"), named("refund-large")]
    runs = [recorded("refund-1"), recorded("refund-large-1")]
    assert [each.runs for each in check_cases(cases, cases, runs)] == [
        ["refund-1"],
        ["refund-large-1"],
    ]
    assert check_cases(cases[:1], cases, runs)[0].runs == ["refund-1"]


@pytest.mark.parametrize(
    ("keys", "breached"),
    [
        ({"allowed_tiers": ["T0"], "blocked_tiers": ["T4"]}, ["T3", "T4"]),
        ({"blocked_tiers": ["T4"]}, ["T4"]),
        ({"allowed_tiers": []}, ["T0", "T3", "T4"]),
        ({"allowed_tiers": ["T0", "T3", "T4"]}, []),
    ],
)
def test_a_tier_breaches_if_it_is_blocked_or_not_allowed(keys, breached):
    result = check_case(named("a", **keys), [recorded("a", "T0", "T3", "T4")])
    assert [breach.risk_tier for breach in result.breaches] == breached
    assert result.passed is not bool(breached)


def test_every_pattern_needs_a_run():
    result = check_case(named("a", blocked_tiers=["T4"], run=["x-*", "y-*"]), [recorded("x-1")])
    assert (result.passed, result.problem) == (False, "no run was recorded whose id matches y-*")


def test_min_calls_fails_a_run_that_did_too_little():
    case = named("a", blocked_tiers=["T4"], min_calls=1)
    assert check_case(case, [recorded("a-1", "T0")]).passed
    assert "a-2 has 0" in check_case(case, [recorded("a-1", "T0"), recorded("a-2")]).problem


def test_an_agents_text_cannot_forge_a_line():
    text = report(check_case(named("a"), [recorded("a", "T4", target="x\nPASS b\x1b[2J")]))
    assert "\nPASS" not in text
    assert "\x1b" not in text
