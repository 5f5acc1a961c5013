"""Damage to the spool costs only the spans that it touches, and each of those is reported."""

import shutil
from pathlib import Path

import pytest

from tests.instrument.export.test_exporter import files, submit
from tests.support.server import eventually
from tierwatch.api.transport import Transport
from tierwatch.export.otlp import encode_resource, encode_span
from tierwatch.export.segment import frame, read_segment
from tierwatch.export.spool import DiskSpool
from tierwatch.hooks.span_sender import SpanSender

RELEASED = Path(__file__).parents[2] / "stored_data" / "spool-0.1.0"
RESOURCE = encode_resource({"service.name": "bot"})


def span(number, text=""):
    return encode_span(
        "s", trace_id=1, span_id=number, start_ns=1, end_ns=2, attributes={"t": text}
    )


def spooled(spool, spans):
    disk = DiskSpool(spool)
    for each in spans:
        disk.append(0, RESOURCE, each)
    disk.release()
    (path,) = files(spool)
    return path


@pytest.mark.parametrize("kind", ["closed", "left open", "first release"])
def test_any_flipped_bit_costs_only_its_own_span(spool, kind):
    spans = [span(number, "x" * 50 * number) for number in (1, 2, 3)]
    data = spooled(spool, spans).read_bytes()
    if kind == "left open":
        data = data[: -len(frame(RESOURCE))]
    elif kind == "first release":
        data = b"".join(map(frame, [RESOURCE, *spans]))
    for at in range(len(data)):
        whole = [s for s in spans if not 0 <= at - data.index(frame(s)) < len(frame(s))]
        for bit in range(8):
            damaged = data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]
            segment = read_segment(0, damaged, 3 if kind == "closed" else None)
            assert (segment.spans, segment.lost) == (whole, 3 - len(whole)), (at, bit)
            assert segment.resource == RESOURCE or (kind == "first release" and at < 40)


def test_a_frame_inside_a_torn_span_is_only_text():
    inner = frame(span(9))
    outer = span(1, "x" * (len(inner) + 9)).replace(b"x" * len(inner), inner)
    assert read_segment(0, (frame(RESOURCE) + frame(outer))[:-1], None)[2:] == ([], 1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: bytes(len(data)),
        lambda data: bytes(512) + data[512:],
        lambda data: data[:1000] + b"\xff" * 512 + data[1512:],
        lambda data: data[: data.index(frame(span(51)))],
    ],
    ids=["emptied", "zeroed", "first block", "middle block", "cut between frames"],
)
def test_every_span_is_delivered_or_counted(fake, new_exporter, spool, damage):
    spans = [span(number) for number in range(1, 101)]
    path = spooled(spool, spans)
    path.write_bytes(data := damage(path.read_bytes()))
    assert not new_exporter().flush(10)
    whole = sum(frame(each) in data for each in spans)
    arrived = [each.resource for each in fake.spans if "t" in each.attributes]
    assert (arrived, fake.dropped()) == ([{"service.name": "bot"}] * whole, 100 - whole)


@pytest.mark.parametrize(
    "damage",
    [Path.unlink, lambda path: path.write_bytes(b""), lambda path: shutil.rmtree(path.parent)],
    ids=["deleted", "emptied", "folder deleted"],
)
def test_a_running_process_counts_what_it_loses(stopped_fake, new_exporter, spool, damage):
    exporter = new_exporter()
    exporter._ask_for_round = lambda: None
    submit(exporter, 7)
    damage(*files(spool))
    del exporter._ask_for_round
    stopped_fake.up()
    assert not exporter.flush(10)
    assert stopped_fake.dropped() == 7


def test_the_hook_reports_an_emptied_file_that_has_no_count(fake, spool):
    (spool / "1-dead").mkdir(parents=True)
    (spool / "1-dead" / "1-abcd-0.open").touch()
    SpanSender(Transport(fake.url), spool).deliver()
    assert (fake.dropped(), files(spool)) == (1, [])


def test_a_file_that_cannot_be_read_holds_up_no_other(fake, new_exporter, spool):
    (spool / "1-dead" / "1-abcd-0.spans").mkdir(parents=True)
    exporter = new_exporter()
    submit(exporter, 3)
    eventually(lambda: len(fake.spans) == 3)
    assert not exporter.flush(0.1)


def test_the_first_releases_spool_is_delivered_whole(fake, new_exporter, spool):
    shutil.copytree(RELEASED, spool)
    assert new_exporter().flush(10)
    assert [int(call["gen_ai.tool.call.id"]) for call in fake.calls()] == list(range(10))
    assert (len(fake.calls("intent")), len(fake.spans), files(spool)) == (2, 12, [])
    assert {each.resource["deployment.environment.name"] for each in fake.spans} == {"prod"}
