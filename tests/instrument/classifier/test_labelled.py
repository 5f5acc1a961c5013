from pathlib import Path

import pytest

from benchmarks import accuracy

LABELLED = Path(accuracy.__file__).with_name("labelled")


@pytest.mark.parametrize(("name", "count"), [("shell.jsonl", 200), ("mcp.jsonl", 100)])
def test_every_labelled_call_is_in_its_range(name, count):
    scored = accuracy.score(accuracy.read_cases(LABELLED / name))
    assert len(scored) == count
    assert [each for each in scored if not each.in_range] == []
