import pytest

from tierwatch.decision.checks.path_patterns import contains, overlap


@pytest.mark.parametrize(
    ("pattern", "path", "inside", "touches"),
    [
        ("evals", "evals/a/b", True, True),
        ("evals/truth", "evals", False, True),
        ("evals", "Evals/a", False, True),
        ("evals", "ev*", False, True),
        ("evals", "src/evals", False, False),
        ("out/*.golden", "out/deep/a.golden", False, False),
        ("out/**/*.golden", "out/a.golden", True, True),
        ("out/**/*.golden", "out/very/deep/a.golden", True, True),
        ("out/**/*.golden", "out/report.md", False, False),
        ("out/**/*.golden", "out", False, True),
        ("**/tests/**/data", "a/tests/b/tests/c/data/x.json", True, True),
        ("**/tests/**/data", "a/data/tests", False, False),
    ],
)
def test_a_pattern_covers_all_that_is_under_its_matches(pattern, path, inside, touches):
    names = pattern.split("/"), path.split("/")
    assert (contains(*names), overlap(*names)) == (inside, touches)
