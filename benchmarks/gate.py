"""How long the gate takes to answer on loopback, as runs, arguments and policies grow.

python -m benchmarks.gate [--samples N]

A run's earlier calls are sent as spans: look-ups and refunds in turn, all in one trace, which is
the harder case. Then one agent asks for the three kinds of answer in turn without a pause, and
exports its spans twice a second, so the call builder and the rules are at work on that run all the
while. The figures are the median and the 99th percentile of each of three rounds.
"""

import argparse
import json
import random
import statistics
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import traffic
from benchmarks.figures import heading, show
from benchmarks.load import http_sender, send_all
from tests.support.server import Server
from tierwatch.conventions import attributes as names
from tierwatch.digests import digest
from tierwatch.export.otlp import encode_request, encode_resource, encode_span

ROUNDS = 3
POLICY = """
sequences: [{name: look-up, tool: refund, after: get_order, carry: {order_id: result.id}}]
budgets: [{name: charges, measure: calls, tool: charge, per: run, limit: 1000000}]
rules:
"""


class Size(NamedTuple):
    calls: int
    argument_bytes: int
    tools: int

    def __str__(self) -> str:
        return (
            f"{self.calls:,} calls, {self.argument_bytes:,} bytes of arguments, {self.tools} tools"
        )

    @property
    def policy(self) -> str:
        others = [f"{{tool: tool_{number}, tier: T1}}" for number in range(self.tools - 3)]
        ours = ["{tool: get_order, tier: T0}", "{tool: [refund, charge], tier: T3, approval: auto}"]
        return POLICY + "".join(f"  - {rule}\n" for rule in others + ours)


USUAL, TENFOLD = Size(1_000, 500, 20), Size(10_000, 5_000, 200)
VERY_LONG = USUAL._replace(calls=100_000)


class Kind(NamedTuple):
    name: str
    tool: str
    order_id: str
    decision: str
    target_ms: float


KINDS = (
    Kind("allowed, nothing to write", "refund", "order-0", "allow", 10),
    Kind("allowed and written", "charge", "order-0", "allow", 30),
    Kind("refused and written", "refund", "never-looked-up", "deny", 30),
)


class Agent:
    """One agent in one run, as the library would report it."""

    def __init__(self, server: Server, size: Size) -> None:
        self._server, self._size, self._client = server, size, server.client()
        self._run, self._trace = f"run-{random.getrandbits(32)}", random.getrandbits(128)
        self._calls = 0
        self._unsent: list[bytes] = []
        for number in range(size.calls):
            tool, order_id = ("get_order", "refund")[number % 2], f"order-{number // 2}"
            self._record(tool, {"order_id": order_id})
        self.export()
        server.wait_for_rules()

    def ask(self, kind: Kind) -> float:
        """Milliseconds."""
        span_id = self._calls + 1
        words = (f"{span_id * 7919} is to go back to the customer. " for _ in range(200))
        arguments = {"order_id": kind.order_id, "memo": "".join(words)[: self._size.argument_bytes]}
        request = {
            "trace_id": f"{self._trace:032x}",
            "span_id": f"{span_id:016x}",
            "agent": "bench",
        }
        call = {"agent_run_id": self._run, "tool_name": kind.tool, "arguments": arguments}
        began = time.perf_counter()
        answer = self._client.json("POST", "/api/v1/gate/check", request | call)
        elapsed = time.perf_counter() - began
        assert answer["decision"] == kind.decision, answer
        self._record(kind.tool, arguments, "ok" if kind.decision == "allow" else "blocked")
        return elapsed * 1000

    def export(self) -> None:
        spans = self._unsent[:]
        del self._unsent[: len(spans)]
        resource = encode_resource({"service.name": "bench"})
        bodies = (encode_request(resource, batch) for batch in traffic.batched(iter(spans), 512))
        send_all(http_sender(self._server.url), bodies, 8)

    def check_all_is_stored(self) -> None:
        self.export()
        assert self._server.summary(agent_run_id=self._run)["calls"] == self._calls

    def _record(self, tool: str, arguments: dict[str, str], outcome: str = "ok") -> None:
        attributes = {
            names.OPERATION: "execute_tool",
            names.GEN_AI_TOOL_NAME: tool,
            names.ARGUMENTS: json.dumps(arguments),
            names.CARRIED: json.dumps({"result.id": digest(arguments["order_id"])}),
            names.OUTCOME: outcome,
            "agent_run_id": self._run,
        }
        now = time.time_ns()
        self._calls += 1
        place: dict[str, Any] = {"trace_id": self._trace, "span_id": self._calls}
        span = encode_span(tool, **place, start_ns=now, end_ns=now, attributes=attributes)
        self._unsent.append(span)


@contextmanager
def repeating(action: Callable[[], object], pause: float) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(pause):
            action()

    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
    outcome.result()


def measure(agent: Agent, samples: int) -> None:
    for kind in KINDS:
        agent.ask(kind)  # The first of a run that began elsewhere reads the store.
    medians, tails = defaultdict(list), defaultdict(list)
    with repeating(agent.export, pause=0.5):
        for _ in range(ROUNDS):
            turns = [list(map(agent.ask, KINDS)) for _ in range(samples)]
            for kind, times in zip(KINDS, zip(*turns, strict=True), strict=True):
                medians[kind].append(statistics.median(times))
                tails[kind].append(statistics.quantiles(times, n=100, method="inclusive")[-1])
    agent.check_all_is_stored()
    for kind in KINDS:
        show(f"{kind.name}: median", medians[kind], "ms")
        show(f"{kind.name}: 99th percentile", tails[kind], "ms", at_most=kind.target_ms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=100, help="of each kind, in a round")
    samples = parser.parse_args().samples
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), USUAL.policy).start()
        try:
            for size in (USUAL, VERY_LONG, TENFOLD):
                heading(f"The gate, in a run of {size}")
                server.set_policy(size.policy)
                measure(agent := Agent(server, size), samples)

            heading("The same, beside searches of all those calls")
            search = partial(server.get, "/api/v1/calls", search="a text that no call has")
            with repeating(search, pause=0):
                measure(agent, samples)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
