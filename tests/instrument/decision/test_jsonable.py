import dataclasses
import datetime
import enum
import json
from pathlib import PurePosixPath

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tierwatch.decision.jsonable import to_jsonable
from tierwatch.digests import digest

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e300, 1e300),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


class Colour(enum.Enum):
    RED = "red"


class Order(pydantic.BaseModel):
    id: str
    key: pydantic.SecretStr


@dataclasses.dataclass
class Point:
    x: int


class Hostile:
    def __repr__(self):
        raise RuntimeError

    def __getattr__(self, name):
        raise RuntimeError


@settings(derandomize=True, max_examples=60, deadline=None)
@given(JSON)
def test_json_has_the_digest_that_it_has_after_being_posted(value):
    assert digest(to_jsonable(value)) == digest(json.loads(json.dumps(value)))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Order(id="A", key="hunter2"), {"id": "A", "key": "SecretStr('**********')"}),
        ((Point(1), {3, 1}), [{"x": 1}, [1, 3]]),
        (b"rm \xff", "rm \\xff"),
        ([float("nan"), float("-inf")], ["NaN", "-Infinity"]),
        ({1: "a", "1": "b", None: Colour.RED}, {"1": "a", "1'": "b", "null": "red"}),
        ([PurePosixPath("a/b"), datetime.date(2026, 1, 2)], ["a/b", "2026-01-02"]),
        ([Hostile()], ["<unprintable Hostile>"]),
        ("\ud800", "\ud800"),
    ],
    ids=str.split("model dataclass bytes nan keys text hostile surrogate"),
)
def test_python_values_become_json(value, expected):
    assert to_jsonable(value) == expected


def test_cycles_depth_and_sharing_do_not_hide_the_rest():
    cycle, deep, shared = [], [], []
    cycle.append(cycle)
    for _ in range(5000):
        deep = [deep]
    for _ in range(60):
        shared = [shared, shared]
    copied = to_jsonable(
        {"a": cycle, "b": deep, "c": shared, "d": 10**5000, "command": "npm publish"}
    )
    assert copied["a"] == ["<cycle>"]
    assert json.loads(json.dumps(copied))["command"] == "npm publish"


def test_an_iterator_is_left_for_the_tool():
    items = iter([1, 2])
    to_jsonable({"items": items})
    assert list(items) == [1, 2]
