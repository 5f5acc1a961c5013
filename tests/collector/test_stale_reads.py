"""A read that lacks rows loses nothing for good, and rows that are really gone stall nothing."""

import os
from contextlib import suppress

import pytest

from tests.support.spans import bash_span, export, span
from tests.support.store import Store, empty, new_database
from tierwatch_collector.common.clock import now
from tierwatch_collector.ingest.normalise import normalise
from tierwatch_collector.ingest.writer import SpanWriter
from tierwatch_collector.receivers.consumer import Sender
from tierwatch_collector.receivers.otlp.decode import decode
from tierwatch_collector.store.database import StaleRead

NEW_SPANS = "FROM spans WHERE (writer, batch) IN {batches:Array(Tuple(Int64, Int64))} AND true"
EARLIER_SPANS = "{batches:Array(Tuple(Int64, Int64))} AND trace_id IN"
READS = {
    "heads": "max(batch) AS batch",
    "new spans": NEW_SPANS,
    "earlier spans": EARLIER_SPANS,
    "trace_batches": "FROM trace_batches",
    "the audit writer's": "SELECT * FROM call_revisions WHERE revision",
}


@pytest.fixture(scope="module")
def _database():
    with new_database() as database:
        yield database


@pytest.fixture
def store(_database):
    empty(_database)
    return Store(_database)


@pytest.fixture
def go_stale(_database, monkeypatch):
    """The next reads whose SQL holds the text come back empty. Gives those still to come."""

    def go_stale(text, times):
        table, left = _database.table, list(range(times))

        def stale(sql, **parameters):
            rows = table(sql, **parameters)
            if text in sql and left:
                left.pop()
                return rows.slice(0, 0)
            return rows

        monkeypatch.setattr(_database, "table", stale)
        return left

    return go_stale


def write(store, writer, *spans):
    decoded = decode([export(*spans).SerializeToString()])
    writer.write(normalise(decoded, [Sender()], now(), store.control.policies.current))


def calls(store):
    rows = store.database.rows("SELECT agent, risk_tier FROM calls ORDER BY time")
    return [tuple(row.values()) for row in rows]


@pytest.mark.parametrize("times", [1, 3])
@pytest.mark.parametrize("read", READS)
@pytest.mark.slow
def test_stale_reads_lose_nothing(store, go_stale, read, times):
    root = span({"gen_ai.agent.name": "release-bot"})
    store.send(root)
    left = go_stale(READS[read], times)
    write(store, SpanWriter(store.database), bash_span("npm publish", parent=root))
    for _ in range(times + 1):
        with suppress(StaleRead):
            store.send(span())

    assert len(left) < times
    assert calls(store) == [("release-bot", "T4")]
    assert store.control.damage.problems() == []
    verified = store.verify()
    assert (verified.fault, verified.calls) == (None, 1)


def test_a_stale_read_of_runs_leaves_no_call_unjudged(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store.database, "row", lambda *_, **__: {"found": 0, "with_history": []})
        with pytest.raises(StaleRead):
            store.send(bash_span("npm publish", more={"approval_id": "apr_unknown"}))
    store.control.call_builder.wait()
    assert store.database.row("SELECT approval_verdict AS it FROM calls")["it"] == "unknown"


def test_a_missing_batch_is_reported_and_outlasts_a_restart(store, go_stale):
    left = go_stale("FROM spans WHERE (writer, batch) IN {batches", 100)
    store.send(bash_span("npm publish"))
    assert "does not return 1 of the batches" in store.control.damage.problems()[0]
    left.clear()

    restarted = Store(store.database)

    assert calls(restarted) == [("test-service", "T4")]
    assert restarted.control.damage.problems() == []


def test_batches_that_are_really_gone_hold_up_no_others(store):
    writer, trace = SpanWriter(store.database), os.urandom(16)
    write(store, writer, bash_span("ls", trace=trace))
    store.control.call_builder.wait()
    write(store, writer, bash_span("ls"))
    store.database.execute("TRUNCATE TABLE spans")
    write(store, writer, bash_span("npm publish", trace=trace))
    store.send(bash_span("ls"))

    assert [tier for _, tier in calls(store)] == ["T0", "T4", "T0"]
    assert "does not return 2 of the batches" in store.control.damage.problems()[0]
    assert store.control.rebuilder.rebuild(accept_loss=True).problems == []
    store.send(bash_span("ls", trace=trace))
    assert store.control.damage.problems() == []


def test_the_rules_are_told_when_the_store_is_behind(store, go_stale):
    store.send(bash_span("ls"))
    go_stale("FROM changes", 1)
    with pytest.raises(StaleRead):
        store.control.call_builder.require_visible()
    store.control.call_builder.require_visible()
