import itertools
import shutil
import time

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.support.server import eventually
from tierwatch.export.folders import spool_root
from tierwatch.export.otlp import encode_resource, encode_span

IDS = itertools.count(1)


def submit(exporter, count=1, rank=0, size=10):
    for _ in range(count):
        attributes = {"rank": rank, "filler": "x" * size}
        span = encode_span(
            "s", trace_id=1, span_id=next(IDS), start_ns=1, end_ns=2, attributes=attributes
        )
        exporter.submit(rank, encode_resource({"service.name": "bot"}), span)


def ranks(fake):
    return [span.attributes["rank"] for span in fake.spans if "rank" in span.attributes]


def files(spool):
    return [path for path in spool.rglob("*") if path.is_file()]


def test_sends_unasked_and_then_empties_the_spool(fake, new_exporter, spool):
    exporter = new_exporter()
    submit(exporter, 3)
    eventually(lambda: len(fake.spans) == 3)
    assert exporter.flush(10)
    assert files(spool) == []


def test_flush_is_false_during_an_outage_and_true_after(stopped_fake, new_exporter, spool):
    exporter = new_exporter()
    submit(exporter, 3)
    assert not exporter.flush(0.1)
    assert {path.stat().st_mode & 0o077 for path in [spool, *spool.rglob("*")]} == {0}
    stopped_fake.up()
    assert exporter.flush(10)
    assert len(stopped_fake.spans) == 3


@pytest.mark.parametrize("status", [401, 404, 429, 500, 503])
def test_an_error_that_may_pass_loses_nothing(fake, new_exporter, status):
    fake.intercept = lambda *_: (status, {}, b"")
    exporter = new_exporter()
    submit(exporter)
    eventually(lambda: fake.requests)
    assert not exporter.flush(0.05)
    fake.intercept = lambda *_: None
    assert exporter.flush(10)
    assert len(fake.spans) == 1


def test_a_web_page_is_no_acknowledgement(fake, new_exporter, spool):
    fake.intercept = lambda *_: (200, {}, b"<html>Please sign in</html>")
    exporter = new_exporter()
    submit(exporter)
    eventually(lambda: fake.requests)
    assert not exporter.flush(0.1)
    assert files(spool)


def test_not_even_a_flush_cuts_retry_after_short(fake, new_exporter):
    fake.intercept = lambda *_: (503, {"Retry-After": "60"}, b"")
    exporter = new_exporter()
    submit(exporter)
    eventually(lambda: fake.requests)
    time.sleep(0.05)
    assert not exporter.flush(0.6)
    assert len(fake.requests) == 1
    exporter._not_before = 0


def test_after_a_partial_success_the_collector_never_has_everything(fake, new_exporter, caplog):
    answer = ExportTraceServiceResponse(
        partial_success={"rejected_spans": 1, "error_message": "old"}
    )
    fake.intercept = lambda *_: (200, {}, answer.SerializeToString())
    exporter = new_exporter()
    submit(exporter)
    assert [exporter.flush(10), exporter.flush(10)] == [False, False]
    assert len(fake.requests) == 1
    assert "old" in caplog.text


def test_a_refused_batch_is_counted_and_does_not_block_the_next(fake, new_exporter):
    fake.intercept = lambda path, body: (400, {}, b"") if b"x" * 99 in body else None
    exporter = new_exporter()
    submit(exporter, 4, size=99)
    assert not exporter.flush(10)
    submit(exporter, rank=5)
    exporter.flush(10)
    assert (ranks(fake), fake.dropped()) == ([5], 4)


def test_batches_are_capped_and_split_when_still_too_large(fake, new_exporter):
    fake.intercept = lambda path, body: (413, {}, b"") if len(body) > 300_000 else None
    exporter = new_exporter()
    submit(exporter, 60, size=60_000)
    assert exporter.flush(10)
    assert len({span.proto.span_id for span in fake.spans}) == 60
    assert max(request.size for request in fake.requests) < 1_200_000


@pytest.mark.parametrize("disk_works", [True, False])
def test_low_tiers_go_first_and_losses_are_counted(stopped_fake, new_exporter, spool, disk_works):
    if not disk_works:
        spool.write_text("a file where the folder should be")
    exporter = new_exporter(max_bytes=400_000)
    for _ in range(100):
        submit(exporter, 10, rank=0, size=1000)
        submit(exporter, 1, rank=4, size=1000)
    assert sum(path.stat().st_size for path in files(spool)) < 500_000
    stopped_fake.up()
    assert not exporter.flush(10)
    exporter.flush(10)
    assert ranks(stopped_fake).count(4) == 100
    assert 0 < stopped_fake.dropped() == 1000 - ranks(stopped_fake).count(0)


def test_a_process_learns_that_another_dropped_its_spans(stopped_fake, new_exporter):
    reader, deployer = new_exporter(max_bytes=400_000), new_exporter(max_bytes=400_000)
    submit(reader, 300, rank=0, size=1000)
    submit(deployer, 300, rank=4, size=1000)
    stopped_fake.up()
    assert not reader.flush(10)
    deployer.flush(10)
    assert ranks(stopped_fake).count(4) == 300
    assert stopped_fake.dropped() == 300 - ranks(stopped_fake).count(0)


def test_a_torn_file_gives_up_only_its_last_span(stopped_fake, new_exporter, spool):
    first = new_exporter()
    submit(first, 5)
    first.retire()
    eventually(lambda: not first._running)
    last = max(files(spool))
    last.write_bytes(last.read_bytes().rpartition(b"xxx")[0])
    stopped_fake.up()
    second = new_exporter()
    assert not second.flush(10)
    second.flush(10)
    assert (len(ranks(stopped_fake)), stopped_fake.dropped()) == (4, 1)


def test_goes_on_when_its_empty_spool_is_deleted(fake, new_exporter, spool):
    exporter = new_exporter()
    assert exporter.flush(10)
    shutil.rmtree(spool)
    submit(exporter)
    assert exporter.flush(10)
    assert len(fake.spans) == 1


def test_does_not_write_through_a_planted_link(fake, new_exporter, spool, tmp_path, caplog):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    spool.symlink_to(elsewhere)
    exporter = new_exporter()
    submit(exporter)
    assert exporter.flush(10)
    assert (len(fake.spans), list(elsewhere.iterdir())) == (1, [])
    assert "TIERWATCH_SPOOL_DIR" in caplog.text


def test_each_server_and_token_has_its_own_spool(spool):
    roots = {spool_root(url, token) for url in ("http://a", "http://b") for token in ("", "tok")}
    assert len(roots) == 4
    assert {root.parent for root in roots} == {spool}
