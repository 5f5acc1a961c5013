"""How many spans a second become durable and can be queried, beside other OTLP receivers.

    python -m benchmarks.ingest [batches agents formats memory] [--peers plain] [--scale 0.25]

Every receiver gets the traffic of traffic.py, a slow one only its beginning. They take turns, round
by round, and each turn waits for the work that the last one left. A sender waits for its answer
before it sends again. The clock stops when a count finds every span. Senders and receivers share
the machine. Over gRPC the senders share one channel, and over HTTP each has a connection.

- tierwatch classifies, redacts and judges, with the default policy and its rules running. It
  answers after the fsync. Its clock runs until the last call is judged and its alert can be read.
- The plain receiver only decodes and inserts. It has the same engine, and answers after the fsync.
  It makes one insert a request, where tierwatch commits requests in groups. ClickHouse's own way
  to group them, `async_insert`, made no difference with the embedded engine.
- MLflow, with two workers, has no gRPC. It answers after SQLite's commit.
- Phoenix answers before it stores, and never waits for an fsync, which is not held against it.

Disk is the active parts of all tables after a full merge, or the pages that SQLite came to use.
The peers keep each span whole. tierwatch drops prompts and results, and adds what it derives.
"""

import argparse
import gzip
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import count
from pathlib import Path

import numpy as np
import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import other_traffic, traffic
from benchmarks.figures import heading, ratios, show
from benchmarks.load import http_sender
from benchmarks.peers.clickhouse_servers import Plain, Tierwatch
from benchmarks.peers.receiver import Receiver, Turn, running
from benchmarks.peers.trace_servers import MLflow, Phoenix, install_and_isolate
from tierwatch.api.transport import JSON

PARTS = ("batches", "agents", "formats", "memory")
PEERS: dict[str, type[Receiver]] = {"plain": Plain, "mlflow": MLflow, "phoenix": Phoenix}
BATCH = 512
AGENTS = 200
FORMAT_SPANS = 10_240
MEMORY_SPANS = 819_200
# Spans are stamped at about the rate at which they are sent, as live ones are.
_STAMPS_A_SECOND = 25_000
# No store is sent the same arguments twice, except those that the traffic repeats on purpose.
_SEEDS = count(1)

# A receiver's turns, by its kind and the transport.
Turns = dict[tuple[type[Receiver], str], list[Turn]]


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _scaled(spans: int, scale: float) -> int:
    return max(round(spans * scale / BATCH), 1) * BATCH


def batches(receivers: Sequence[Receiver], rounds: int, scale: float) -> None:
    def turn(receiver: Receiver, transport: str, bodies: list[bytes]) -> Turn:
        part = bodies[: _scaled(receiver.pace.spans, scale) // BATCH]
        return receiver.take(receiver.sender(transport), part, receiver.pace.senders, _spans(part))

    def requests() -> list[bytes]:
        spans = _scaled(Tierwatch.pace.spans, scale)
        return list(traffic.requests(spans, BATCH, next(_SEEDS), spans / _STAMPS_A_SECOND))

    heading(f"Ingest in requests of {BATCH}")
    _compare(_interleave(receivers, rounds, requests, turn), beside_plain=2, beside_others=30)


def agents(receivers: Sequence[Receiver], rounds: int, scale: float) -> None:
    most = Tierwatch.pace.spans_in_small_requests

    def turn(receiver: Receiver, transport: str, bodies: list[bytes]) -> Turn:
        part = bodies[: len(bodies) * receiver.pace.spans_in_small_requests // most]
        return receiver.take(receiver.sender(transport), part, AGENTS, _spans(part))

    def requests() -> list[bytes]:
        spans_each = 2 * max(round(most * scale / AGENTS / 2), 1)
        return traffic.small_requests(AGENTS, spans_each, next(_SEEDS), over_seconds=3)

    heading(f"Ingest from {AGENTS} agents, 1 to 10 spans a request")
    _compare(_interleave(receivers, rounds, requests, turn), beside_plain=10, beside_others=10)


def _interleave(
    receivers: Sequence[Receiver],
    rounds: int,
    requests: Callable[[], list[bytes]],
    turn: Callable[[Receiver, str, list[bytes]], Turn],
) -> Turns:
    turns: Turns = defaultdict(list)
    for transport in ("HTTP", "gRPC") * rounds:
        bodies = requests()
        for receiver in receivers:
            if transport in receiver.transports:
                turns[type(receiver), transport].append(turn(receiver, transport, bodies))
    return turns


def _spans(bodies: Sequence[bytes]) -> int:
    requests = map(ExportTraceServiceRequest.FromString, bodies)
    return sum(len(request.resource_spans[0].scope_spans[0].spans) for request in requests)


def _compare(turns: Turns, beside_plain: float, beside_others: float) -> None:
    rates = {key: [turn.spans_a_second for turn in taken] for key, taken in turns.items()}
    for (kind, transport), taken in turns.items():
        _show_turns(f"{kind.name}, {transport}", taken)
    others = [rate for (kind, _), rate in rates.items() if kind in (MLflow, Phoenix)]
    for transport in Tierwatch.transports:
        ours = rates[Tierwatch, transport]
        if plain := rates.get((Plain, transport)):
            what = f"{transport}: beside the plain receiver"
            show(what, ratios(ours, plain), "times", at_least=beside_plain)
        if others:
            fastest = list(map(max, zip(*others, strict=True)))
            what = f"{transport}: beside the faster of MLflow and Phoenix"
            show(what, ratios(ours, fastest), "times", at_least=beside_others)


def _show_turns(what: str, turns: Sequence[Turn]) -> None:
    show(what, [turn.spans_a_second for turn in turns], "spans/s")
    show("  its CPU a span", [turn.cpu_microseconds for turn in turns], "µs")


def disk(receivers: Sequence[Receiver]) -> None:
    heading("Disk a span, after merges")
    sizes = {}
    for receiver in receivers:
        spans = receiver.stored()
        receiver.stop()
        sizes[type(receiver)] = receiver.disk_bytes() / spans
        show(f"{receiver.name}, of {spans:,} spans", [sizes[type(receiver)]], "bytes")
    if others := [size for kind, size in sizes.items() if kind in (MLflow, Phoenix)]:
        share = sizes[Tierwatch] / min(others)
        show("Beside the smaller of MLflow and Phoenix", [share], "times", at_most=0.1)


def formats(server: Receiver, rounds: int, scale: float) -> None:
    spans = _scaled(FORMAT_SPANS, scale)

    def as_protobuf(size: int) -> Iterator[bytes]:
        return traffic.requests(spans, size, next(_SEEDS), spans / _STAMPS_A_SECOND)

    def as_json(size: int) -> Iterator[bytes]:
        return other_traffic.json_requests(spans, size, next(_SEEDS), spans / _STAMPS_A_SECOND)

    def as_gzip(size: int) -> Iterator[bytes]:
        return (gzip.compress(body, compresslevel=1) for body in as_json(size))

    def as_logs(size: int) -> Iterator[bytes]:
        return other_traffic.log_requests(spans, size, next(_SEEDS))

    url = server.url
    kinds = {
        "protobuf": (http_sender(url), as_protobuf),
        "JSON": (http_sender(url, JSON), as_json),
        "JSON with gzip": (http_sender(url, JSON, headers={"Content-Encoding": "gzip"}), as_gzip),
        "logs, 3 records for 2 spans": (http_sender(url, path="/v1/logs"), as_logs),
    }
    for size in (BATCH, 10 * BATCH):
        heading(f"tierwatch by format, in requests of {size:,} spans or records")
        turns = defaultdict(list)
        for name in [*kinds] * rounds:
            send, requests = kinds[name]
            turns[name].append(server.take(send, list(requests(size)), server.pace.senders, spans))
        for name, taken in turns.items():
            _show_turns(name, taken)


def memory(server: Receiver, scale: float) -> None:
    spans = _scaled(MEMORY_SPANS, scale)
    heading(f"Server memory while {spans:,} spans arrive at full speed")
    bodies = list(traffic.requests(spans, BATCH, next(_SEEDS), spans / _STAMPS_A_SECOND))
    process, resident = psutil.Process(server.process.pid), []
    with ThreadPoolExecutor(1) as pool:
        turn = pool.submit(server.take, server.sender("HTTP"), bodies, server.pace.senders, spans)
        while wait([turn], timeout=0.1).not_done:
            resident.append(process.memory_info().rss / 1e6)
    _show_turns("Sustained", [turn.result()])
    show("Peak", [peak_megabytes(process.pid)], "MB", at_most=1000)
    quarters = [quarter.tolist() for quarter in np.array_split(resident, 4)]
    for number, quarter in enumerate(quarters, 1):
        show(f"In quarter {number}", quarter, "MB")
    growth = statistics.median(quarters[-1]) / statistics.median(quarters[-2])
    show("Flat: the last quarter beside the one before", [growth], "times", at_most=1.05)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    # argparse would hold a list, as the default, against the choices.
    parser.add_argument("parts", nargs="*", choices=[*PARTS, "all"], default="all")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=[*PEERS])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of spans")
    options = parser.parse_args()
    parts = PARTS if "all" in options.parts else options.parts

    if comparisons := [part for part in (batches, agents) if part.__name__ in parts]:
        if {"mlflow", "phoenix"} & {*options.peers}:
            install_and_isolate()
        with running(Tierwatch, *(PEERS[name] for name in options.peers)) as receivers:
            for compare in comparisons:
                compare(receivers, options.rounds, options.scale)
            disk(receivers)
    if "formats" in parts:
        with running(Tierwatch) as (server,):
            formats(server, options.rounds, options.scale)
    if "memory" in parts:
        with running(Tierwatch) as (server,):
            memory(server, options.scale)


if __name__ == "__main__":
    main()
