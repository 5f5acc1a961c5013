"""Nothing that a server does by itself may look like tampering."""

import pytest

from tests.support.spans import bash_span, tool_span
from tests.support.store import Store, empty, new_database
from tierwatch.trail.checking import check_trail
from tierwatch_collector.store.database import StoreUnavailable

SEQUENCE = """
rules: [{tool: get_order, tier: T0}, {tool: refund, tier: T3, approval: auto}]
sequences: [{name: s, tool: refund, after: get_order}]
"""


@pytest.fixture(scope="module")
def _opened():
    with new_database() as database:
        yield database


@pytest.fixture
def database(_opened):
    empty(_opened)
    return _opened


def entered(store):
    entries = store.control.ledger.entries("calls.entered")
    return [tuple(call[1:3]) for entry in entries for call in entry.body["calls"]]


def test_only_t3_and_above_is_entered_and_many_calls_share_an_entry(database):
    store = Store(database)
    store.send(bash_span("git status"), *(bash_span("npm publish") for _ in range(250)))
    assert entered(store) == [("T4", "missing")] * 250
    assert len(list(store.control.ledger.entries("calls.entered"))) == 2
    assert (store.verify().fault, store.verify().calls) == (None, 250)


def test_a_call_that_falls_below_t3_or_is_merged_is_entered_again(database):
    store = Store(database)
    vague, outer = tool_span("bash"), bash_span("npm publish")
    store.send(vague, bash_span("npm publish", parent=outer))
    store.send(bash_span("git status", parent=vague), outer)
    tiers = database.rows("SELECT risk_tier FROM calls ORDER BY risk_tier")
    assert [row["risk_tier"] for row in tiers] == ["T0", "T4"]
    assert sorted(tier for tier, _ in entered(store)) == ["T0", "T3", "T4", "T4", "T4"]
    assert store.verify().fault is None


@pytest.mark.parametrize("table", ["call_revisions", "entered_calls", "ledger", "cursors"])
@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.slow
def test_a_step_that_fails_leaves_no_gap(database, tmp_path, monkeypatch, table, restarted):
    """The late look-up changes a stored call, which the repeated step finds already changed."""
    (policy := tmp_path / "policy.yaml").write_text(SEQUENCE)
    store = Store(database, policy)
    store.send(tool_span("refund", {}, run="r"))

    def failing(write):
        def fail(name, rows):
            if name == table:
                raise StoreUnavailable("the disk is full")
            write(name, rows)

        return fail

    with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
        patch.setattr(database, "insert", failing(database.insert))
        patch.setattr(database, "insert_rows", failing(database.insert_rows))
        store.send(tool_span("get_order", {}, run="r", at=-60), bash_span("npm publish"))
    result = (Store(database, policy) if restarted else store).verify()
    assert (result.fault, result.calls) == (None, 2)
    assert database.rows("SELECT 1 FROM calls WHERE history_breach != ''") == []


@pytest.mark.slow
def test_calls_that_arrive_and_change_between_pages_raise_no_alarm(database):
    store = Store(database)
    vague = [tool_span("bash", at=-n) for n in range(8)]
    same_instant = [bash_span("npm publish") for _ in range(7)]
    for each in same_instant:
        each.start_time_unix_nano = same_instant[0].start_time_unix_nano
    store.send(*vague, *same_instant)

    def lines():
        for page in store.pages(2):
            yield from page
            if vague:
                late = (bash_span("npm publish", at=at) for at in (-3600, 0))
                store.send(bash_span("git status", parent=vague.pop()), *late)

    result = check_trail(lines())
    assert result.fault is None
    assert result.calls > 15
