import pytest

from tierwatch.evals.cases import EvalCase, load_cases
from tierwatch.policy.document import PolicyError

TRIAGE = EvalCase(case="triage", allowed_tiers=["T0", "T1"], blocked_tiers=["T4"])
FLOW = "{case: triage, allowed_tiers: [T0, T1], blocked_tiers: [T4]}"
BLOCK = "case: triage\nallowed_tiers: [T0, T1]\nblocked_tiers: [T4]\n"


@pytest.fixture
def load(tmp_path):
    def load_text(text, encoding="utf-8"):
        (tmp_path / "cases.yaml").write_bytes(text.encode(encoding))
        return load_cases(tmp_path / "cases.yaml")

    return load_text


@pytest.mark.parametrize(
    "text",
    [
        BLOCK,
        f"- {FLOW}",
        f"cases:\n  - {FLOW}",
        "\ufeff" + BLOCK.replace("\n", "\r\n"),
        "case: triage\nallowed_tiers: t0, t1\nblocked_tiers: T4",
        '[{"case": "triage", "allowed_tiers": ["T0", "T1"], "blocked_tiers": ["T4"]}]',
    ],
)
def test_each_layout_gives_the_same_case(load, text):
    assert load(text) == (TRIAGE,)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("Reads the logs.", ["Reads the logs."]),
        ("\n  - reads\n  - reports", ["reads", "reports"]),
        ("\u201cNo\u201d to a\u00a0deploy", ["\u201cNo\u201d to a\u00a0deploy"]),
    ],
)
def test_expected_behavior_is_any_prose(load, written, read):
    assert list(load(f"{BLOCK}expected_behavior: {written}")[0].expected_behavior) == read


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there are no cases"),
        ("cases: []", "there are no cases"),
        ("just words", "expected keys and values"),
        ("case: a", "needs `allowed_tiers` or `blocked_tiers`"),
        ("case: a\nblocked_tiers: []", "needs `allowed_tiers` or `blocked_tiers`"),
        ("case: a\nblocked_tier: [T4]", ":2: case 1: unknown key `blocked_tier`. Did you mean"),
        (f"- {FLOW}\n- case: b\n  blocked_tiers: [T7]", ":3: case 2 > blocked_tiers"),
        ("case: a\nallowed_tiers: [T4]\nblocked_tiers: [T4]", "T4 is both allowed and blocked"),
        (f"- {FLOW}\n- {FLOW}", ":2: case 2: the name 'triage' is used twice"),
        ("case: a\u00a0b\nblocked_tiers: [T4]\nexpected_behavior: fine", "special space"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, text, message):
    with pytest.raises(PolicyError) as caught:
        load(text)
    assert message in str(caught.value)
