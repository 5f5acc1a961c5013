"""Damage to each table is reported, and what was derived from spans comes back as it was."""

import shutil
from types import SimpleNamespace

import pytest

from tests.support.damage import data_files, flip_a_bit, truncate
from tests.support.spans import bash_span, model_span, span, tool_span
from tests.support.store import Store, opened
from tierwatch.conventions.attributes import RUN_STATE
from tierwatch_collector.recovery import rebuilder
from tierwatch_collector.recovery.rebuilder import detach_corrupt_parts
from tierwatch_collector.store.database import StoreUnavailable

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_store")]

FIRST_POLICY = """
agents: {intern: {max_tier: T1}}
sequences: [{name: look-first, tool: refund, after: get_order}]
"""
DERIVED = [
    *("call_revisions", "usage_revisions", "run_events", "runs", "changes"),
    *("trace_batches", "entered_calls", "cursors", "migrations"),
]


def state(database):
    queries = [
        "SELECT * EXCEPT revision FROM call_revisions FINAL",
        "SELECT * EXCEPT revision FROM usage",
        "SELECT * FROM run_events FINAL",
        "SELECT * FROM trace_batches FINAL",
        "SELECT DISTINCT time, trace_id, span_id FROM entered_calls",
        "SELECT * EXCEPT revision FROM runs FINAL WHERE agent_run_id IN ('a', 'b', 'c', 'd')",
        "SELECT DISTINCT agent FROM changes WHERE agent IN ('bot', 'intern')",
    ]
    return [sorted(map(repr, database.rows(sql))) for sql in queries]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Late parents, late steps and resent spans, under a policy that has since been replaced."""
    folder = tmp_path_factory.mktemp("sound")
    (policy := folder / "policy.yaml").write_text(FIRST_POLICY)
    with opened(folder / "data") as database:
        database.execute("SYSTEM STOP MERGES")
        store = Store(database, policy)
        root = span({"gen_ai.agent.name": "bot", "agent_run_id": "a", RUN_STATE: "started"})
        deploy = bash_span("npm publish", parent=root)
        store.send(deploy, model_span(120, parent=root))
        store.send(tool_span("refund", {}, agent="bot", run="b"))
        store.send(tool_span("refund", {}, agent="bot", run="c"), deploy)
        store.send(bash_span("git commit -m x", agent="intern", run="d"))
        store.send(tool_span("get_order", {}, agent="bot", run="b", at=-60), root)
        policy.write_text("{}")
        Store(database, policy).send(bash_span("git commit -m y", agent="intern", run="d"))
        breaches = "SELECT countIf(history_breach != ''), countIf(boundary_breach != '') FROM calls"
        assert list(database.row(breaches).values()) == [1, 1]
        tables = [*DERIVED, "spans", "ledger"]
        files = {t: [f.relative_to(folder) for f in data_files(database, t)] for t in tables}
        return SimpleNamespace(folder=folder, files=files, state=state(database))


@pytest.fixture
def copy(sound, tmp_path, monkeypatch):
    monkeypatch.setattr(rebuilder, "BATCHES_IN_A_STEP", 2)
    shutil.copytree(sound.folder, tmp_path, symlinks=True, dirs_exist_ok=True)
    files = {table: [tmp_path / file for file in each] for table, each in sound.files.items()}
    return SimpleNamespace(data=tmp_path / "data", files=files)


def assert_mended(store, sound):
    assert store.control.damage.problems() == []
    assert state(store.database) == sound.state
    assert store.verify().fault is None


@pytest.mark.parametrize("table", [*DERIVED, "all but cursors", "the last calls"])
def test_a_derived_table_is_reported_and_comes_back(sound, copy, table):
    if table == "the last calls":
        table = "call_revisions"
        truncate(copy.files[table][-2:])
    elif table == "all but cursors":
        table = "runs"
        truncate(file for each in set(DERIVED) - {"cursors"} for file in copy.files[each])
    else:
        truncate(copy.files[table])
    with opened(copy.data) as database:
        store = Store(database)
        (problem,) = [p for p in store.control.damage.problems() if f"table {table} " in p]
        assert problem.endswith("Run `tierwatch rebuild`.")

        assert store.control.rebuilder.rebuild().problems == []

        assert_mended(store, sound)
        head = store.control.ledger.head()
        again = store.control.rebuilder.rebuild()
        assert (again.calls, again.usage, store.control.ledger.head()) == (0, 0, head)


def test_a_flipped_bit_is_found_and_mended(sound, copy):
    flip_a_bit(copy.files["usage_revisions"][-1])
    with opened(copy.data) as database:
        store = Store(database)
        store.control.damage.check()
        assert "table usage_revisions " in store.control.damage.problems()[0]
        detach_corrupt_parts(database, accept_loss=False)
        assert store.control.rebuilder.rebuild().usage == 1
        assert_mended(store, sound)


def test_an_interrupted_rebuild_is_finished_at_the_next_start(sound, copy):
    truncate(copy.files["call_revisions"])
    with opened(copy.data) as database:
        control = Store(database).control
        control.call_builder.listeners.insert(0, lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            control.rebuilder.rebuild()
        assert control.damage.problems()

        store = Store(database)
        store.control.rebuilder.resume()
        assert_mended(store, sound)


@pytest.mark.parametrize("table", ["spans", "ledger"])
def test_only_a_backup_replaces_spans_or_the_ledger(sound, copy, table):
    truncate(copy.files[table][-2:-1])
    with opened(copy.data) as database:
        control = Store(database).control
        problem = control.rebuilder.rebuild().problems[0]
        assert f"table {table} " in problem
        assert "Only a backup" in problem

        assert control.rebuilder.rebuild(accept_loss=True).problems == []

        assert table in control.ledger.latest("data.lost").body["tables"]
        # The calls know more than what is left, so no later rebuild may replace them.
        assert control.rebuilder.rebuild().calls == 0
        assert state(database)[:2] == sound.state[:2]


def test_a_flipped_bit_in_spans_takes_no_part_out_of_use_unasked(copy):
    flip_a_bit(copy.files["spans"][0])
    with opened(copy.data) as database:
        with pytest.raises(StoreUnavailable, match="Only a backup"):
            detach_corrupt_parts(database, accept_loss=False)
        assert database.rows("SELECT name FROM system.detached_parts") == []
