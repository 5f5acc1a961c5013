"""The commands that read files, at a usual size and at ten times that.

python -m benchmarks.importing [--calls N] [--repeats N]

Each figure is the wall time of one whole command in a new process, as a user waits for it. An
import also waits until a real server has classified, stored and judged every call. Files are new
in each round, so nothing is a resend. CSV and JSONL hold calls; the OTLP files hold as many spans,
half of which are calls. `eval` checks the runs of one JSONL import: 4 calls a run, 5 runs a case.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from benchmarks import traffic
from benchmarks.figures import heading, milliseconds, ratios, show
from benchmarks.other_traffic import json_requests
from tests.support.server import Server

_CALLS_IN_A_RUN = 4
_CALLS_IN_A_CASE = 20
_SECONDS_OF_TRAFFIC = 3600


def records(calls: int, seed: int) -> Iterator[dict[str, Any]]:
    rng, now = random.Random(seed), datetime.now(UTC)
    for number in range(calls):
        tool, arguments = traffic.call(rng)
        case, run = number // _CALLS_IN_A_CASE, number // _CALLS_IN_A_RUN
        yield {
            "time": (now - timedelta(seconds=(calls - number) / 10)).isoformat(),
            "agent": traffic.AGENTS[case % len(traffic.AGENTS)],
            "run": f"{case_name(seed, case)}-try-{run}",
            "user": f"user-{case % 50}",
            "tool": tool,
            "arguments": arguments,
            "outcome": "ok",
            "duration_ms": rng.randrange(2000),
        }


def case_name(seed: int, number: int) -> str:
    return f"suite-{seed}-task-{number}"


def write_csv(path: Path, calls: int, seed: int) -> int:
    """Each writer returns the number of calls that its file holds."""
    rows = list(records(calls, seed))
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    return calls


def write_jsonl(path: Path, calls: int, seed: int) -> int:
    rows = (row | {"arguments": json.loads(row["arguments"])} for row in records(calls, seed))
    path.write_text("\n".join(map(json.dumps, rows)))
    return calls


def write_otlp_json(path: Path, spans: int, seed: int) -> int:
    path.write_bytes(b"\n".join(json_requests(spans, 512, seed, _SECONDS_OF_TRAFFIC)))
    return spans // 2


def write_protobuf(path: Path, spans: int, seed: int) -> int:
    path.write_bytes(b"".join(traffic.requests(spans, 512, seed, _SECONDS_OF_TRAFFIC)))
    return spans // 2


# JSONL is last, and `classify` and `eval` then use its file and its runs.
WRITERS: dict[str, Callable[[Path, int, int], int]] = {
    "protobuf": write_protobuf,
    "OTLP JSON": write_otlp_json,
    "CSV": write_csv,
    "JSONL": write_jsonl,
}


def tierwatch(*words: object) -> list[dict[str, Any]]:
    command = [sys.executable, "-m", "tierwatch_cli", *map(str, words), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def one_round(server: Server, size: int, seeds: Iterator[int]) -> Iterator[tuple[str, float]]:
    file, cases = server.folder / "calls", server.folder / "cases.yaml"

    def import_file() -> None:
        before = server.summary()["calls"]
        tierwatch("import", file, "--url", server.url)
        assert server.summary()["calls"] - before == calls

    def classify() -> None:
        assert len(tierwatch("classify", "--file", file)) == size

    def evaluate() -> None:
        results = tierwatch("eval", cases, "--url", server.url)
        assert sum(result["calls"] for result in results) == size

    for (name, write), seed in zip(WRITERS.items(), seeds, strict=False):
        calls = write(file, size, seed)
        yield f"import, {name}", *milliseconds(import_file, 1)
    yield "classify --file", *milliseconds(classify, 1)
    names = (case_name(seed, number) for number in range(size // _CALLS_IN_A_CASE))
    cases.write_text("".join(f"- {{case: {name}, blocked_tiers: [T4, T5]}}\n" for name in names))
    yield "eval", *milliseconds(evaluate, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_200, help="the usual size, a multiple of 80")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()

    usual, large = options.calls, 10 * options.calls
    times: dict[int, dict[str, list[float]]] = {usual: defaultdict(list), large: defaultdict(list)}
    seeds = iter(range(sys.maxsize))
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder)).start()
        try:
            # A new server's first requests are slow, and would flatter the ratios.
            list(one_round(server, 80, seeds))
            for size in [usual, large] * options.repeats:
                for what, taken in one_round(server, size, seeds):
                    times[size][what].append(taken)
        finally:
            server.stop()

    for size, commands in times.items():
        heading(f"{size:,} calls or spans in a file, {size // _CALLS_IN_A_CASE:,} cases")
        for what, samples in commands.items():
            show(what, samples, "ms")
    heading("Ten times the input takes")
    for what, samples in times[large].items():
        show(what, ratios(samples, times[usual][what]), "times as long", at_most=10)


if __name__ == "__main__":
    main()
