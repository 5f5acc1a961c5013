from pathlib import Path

import pytest

from tests.support.spans import export, tool_span
from tests.support.store import new_database
from tierwatch_collector.calls import trace_reader
from tierwatch_collector.calls.trace_reader import TraceReader
from tierwatch_collector.common.clock import now
from tierwatch_collector.ingest.normalise import normalise
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.ingest.writer import SpanWriter
from tierwatch_collector.receivers.consumer import Sender
from tierwatch_collector.receivers.otlp.decode import decode

CAPTURES = sorted((Path(__file__).parents[1] / "captures").glob("*.pb"))


@pytest.fixture(scope="module")
def database():
    with new_database() as database:
        yield database


def written(database, reader, bodies):
    """Each body's batch."""
    batches, writer = [], SpanWriter(database)
    writer.listeners += [
        reader.remember,
        lambda spans: batches.append((spans["writer"][0].as_py(), spans["batch"][0].as_py())),
    ]
    for body in bodies:
        writer.write(normalise(decode([body]), [Sender()], now(), PolicySource(None).current))
    return batches


def rows(columns):
    values = zip(*(column.to_pylist() for column in columns.values()), strict=True)
    return {name: column.type for name, column in columns.items()}, sorted(map(repr, values))


def test_spans_from_memory_are_those_that_the_store_gives(database):
    reader = TraceReader(database)
    batches = written(database, reader, [path.read_bytes() for path in CAPTURES])

    remembered = reader.whole_traces(batches, {})

    assert len(remembered["is_new"]) > 50
    assert rows(remembered) == rows(TraceReader(database).whole_traces(batches, {}))


@pytest.mark.parametrize("room", [0, 1, 2, 3])
def test_a_trace_is_whole_however_much_of_it_is_forgotten(database, monkeypatch, room, run):
    monkeypatch.setattr(trace_reader, "_REMEMBERED_BATCHES", room)
    reader, trace = TraceReader(database), run.encode().ljust(16)
    bodies = [
        export(tool_span(f"ours-{step}", {}, trace=trace), tool_span(f"other-{step}", {}))
        for step in range(3)
    ]
    *earlier, new = written(database, reader, [body.SerializeToString() for body in bodies])
    reader.whole_traces(earlier, {})

    spans = reader.whole_traces([new], dict(earlier))

    assert sorted(
        zip(spans["tool_name"].to_pylist(), spans["is_new"].to_pylist(), strict=True)
    ) == [
        ("other-2", True),
        ("ours-0", False),
        ("ours-1", False),
        ("ours-2", True),
    ]
