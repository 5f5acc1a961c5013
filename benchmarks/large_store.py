"""Builds stores of 1 M and 10 M spans, and the stock OpenTelemetry table with the larger's spans.

python -m benchmarks.large_store --keep DIR

A sample of 100,000 spans goes through a real server, under the demo's policy. Four fifths are
`traffic`, and the rest come from 200 quieter agents with 500 MCP tools. What the server stored is
then copied back over 100 days, with new ids, and with new arguments where the sample's were new.
The ledger enters the copied calls, so the trail is sound. The policy gained a rule in the middle of
last month, which makes that month's review read calls again. Last, the server takes 100 approvals
and a run of 10,000 calls, which leave small unmerged parts, as live traffic does.
"""

import argparse
import random
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks import traffic
from benchmarks.load import http_sender, send_all
from tests.support.server import Server, eventually
from tests.support.spans import bash_span, export, model_span, span, tool_span
from tierwatch.conventions import attributes
from tierwatch_cli.demo import POLICY_FILE
from tierwatch_collector.common.clock import microseconds
from tierwatch_collector.control import Control
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.store.database import Database

SIZES = {"10m": 10_000_000, "1m": 1_000_000}
SAMPLE = 100_000
HISTORY_DAYS = 100
LONG_RUN, LONG_RUN_CALLS = "long-run", 10_000

_EARLIER_POLICY = POLICY_FILE.read_text()
POLICY = _EARLIER_POLICY.replace("rules:\n", 'rules:\n  - {command: "npm publish*", tier: T5}\n')

# The table that the OpenTelemetry Collector's ClickHouse exporter makes, less events and links.
STOCK_TABLE = """
CREATE TABLE IF NOT EXISTS otel_traces (
    Timestamp DateTime64(9) CODEC(Delta, ZSTD(1)),
    TraceId String CODEC(ZSTD(1)),
    SpanId String CODEC(ZSTD(1)),
    ParentSpanId String CODEC(ZSTD(1)),
    SpanName LowCardinality(String) CODEC(ZSTD(1)),
    SpanKind LowCardinality(String) CODEC(ZSTD(1)),
    ServiceName LowCardinality(String) CODEC(ZSTD(1)),
    ResourceAttributes Map(LowCardinality(String), String) CODEC(ZSTD(1)),
    ScopeName String CODEC(ZSTD(1)),
    SpanAttributes Map(LowCardinality(String), String) CODEC(ZSTD(1)),
    Duration UInt64 CODEC(ZSTD(1)),
    StatusCode LowCardinality(String) CODEC(ZSTD(1)),
    StatusMessage String CODEC(ZSTD(1)),
    INDEX idx_trace_id TraceId TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX idx_res_attr_key mapKeys(ResourceAttributes) TYPE bloom_filter(0.01) GRANULARITY 1,
    INDEX idx_res_attr_value mapValues(ResourceAttributes) TYPE bloom_filter(0.01) GRANULARITY 1,
    INDEX idx_span_attr_key mapKeys(SpanAttributes) TYPE bloom_filter(0.01) GRANULARITY 1,
    INDEX idx_span_attr_value mapValues(SpanAttributes) TYPE bloom_filter(0.01) GRANULARITY 1,
    INDEX idx_duration Duration TYPE minmax GRANULARITY 1
) ENGINE = MergeTree PARTITION BY toDate(Timestamp)
ORDER BY (ServiceName, SpanName, toDateTime(Timestamp))
"""
# It gets tier, agent, run and tokens for nothing, as if every sender had tagged every span.
_AS_STOCK = """
SELECT spans.time AS Timestamp, lower(hex(spans.trace_id)) AS TraceId,
    lower(hex(spans.span_id)) AS SpanId, lower(hex(parent_span_id)) AS ParentSpanId,
    name AS SpanName, service AS ServiceName,
    mapUpdate(attributes, mapFilter((_, value) -> value NOT IN ('', '0'), map(
        'risk_tier', toString(calls.risk_tier), 'target', calls.target,
        'tool_name', toString(calls.tool_name), 'gen_ai.tool.call.arguments', calls.arguments,
        'agent_run_id', calls.agent_run_id || usage.agent_run_id,
        'gen_ai.agent.name', toString(calls.agent || usage.agent),
        'gen_ai.request.model', toString(usage.model),
        'gen_ai.usage.input_tokens', toString(usage.input_tokens),
        'gen_ai.usage.output_tokens', toString(usage.output_tokens)
    ))) AS SpanAttributes,
    1000 * dateDiff('microsecond', spans.time, spans.ended_at) AS Duration
FROM spans
LEFT JOIN calls ON calls.trace_id = spans.trace_id AND calls.span_id = spans.span_id
LEFT JOIN usage ON usage.trace_id = spans.trace_id AND usage.span_id = spans.span_id
"""
_COPY_STOCK = """
INSERT INTO otel_traces
    (Timestamp, TraceId, SpanId, ParentSpanId, SpanName, ServiceName, SpanAttributes, Duration)
SELECT Timestamp - {copy:Int64} * {seconds:Int64}, lower(hex(sipHash128(TraceId, {copy:Int64}))),
    SpanId, ParentSpanId, SpanName, ServiceName, SpanAttributes, Duration
FROM sample
"""
# Filled by a view, by the ledger's own code, or not from spans.
_NOT_COPIED = {"runs", "ledger", "entered_calls", "cursors", "migrations"}
_COPIES_IN_A_PART = 10
_BEGUN = datetime.now(UTC)


@contextmanager
def stores(description: str | None) -> Iterator[Path]:
    """The folder that the command line names, or a temporary one, with all that it lacked built."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--keep", type=Path, help="build the stores here, or use those here")
    with tempfile.TemporaryDirectory() as scratch:
        root = parser.parse_args().keep or Path(scratch)
        root.mkdir(parents=True, exist_ok=True)
        for name, spans in SIZES.items():
            if not (root / name).exists():
                # An interrupted build must not pass for a store.
                draft = Path(tempfile.mkdtemp(dir=root, prefix="unfinished-"))
                build(draft, spans, with_stock=name == "10m")
                draft.rename(root / name)
        yield root


@contextmanager
def serving(folder: Path, policy: str = POLICY, *, dashboard: bool = False) -> Iterator[Server]:
    server = Server(folder, policy, dashboard=dashboard, embedded=True).start()
    try:
        yield server
    finally:
        server.stop()


def last_month() -> datetime:
    """Its 15th day."""
    return (datetime.now(UTC).replace(day=1) - timedelta(days=1)).replace(day=15)


def build(folder: Path, spans: int, *, with_stock: bool) -> None:
    copies = spans // SAMPLE
    seconds = HISTORY_DAYS * 86_400 // copies
    with serving(folder, _EARLIER_POLICY) as server:
        earlier_version = server.get("/api/v1/policy")["version"]
        server.set_policy(POLICY)
        busy = traffic.requests(SAMPLE * 4 // 5, over_seconds=seconds)
        _send(server, [*busy, *_requests(islice(_quieter_agents(seconds), SAMPLE // 5))])

    with closing(Database.embedded(server.data / "clickhouse")) as database:
        sample = database.table(_AS_STOCK)
        for table in set(database.tables()) - _NOT_COPIED:
            _copy_back(database, table, copies, seconds, earlier_version)
        cursors = ({"name": f"settle:{copy}", "position": 2**31} for copy in range(1, copies))
        database.insert_rows("cursors", cursors)
        audit_writer = Control(database, PolicySource(server.policy_file)).audit_writer
        audit_writer.revision = 0
        with audit_writer.paused():
            pass

    with serving(folder) as server:
        for number in range(100):
            server.grant("release-bot", f"release-{number}", "bash", {"command": "wrangler deploy"})
        _send(server, list(_requests(_long_run())))

    if with_stock:
        _build_stock(folder / "stock", sample, copies, seconds)


def _build_stock(folder: Path, sample: pa.Table, copies: int, seconds: int) -> None:
    with closing(Database.embedded(folder)) as database:
        database.execute(STOCK_TABLE)
        columns = ", ".join(sample.column_names)
        database.execute(
            f"CREATE TABLE sample ENGINE = Memory AS SELECT {columns} FROM otel_traces"
        )
        database.insert("sample", sample)
        for copy in reversed(range(copies)):
            database.execute(_COPY_STOCK, copy=copy, seconds=seconds)


def _send(server: Server, bodies: list[bytes]) -> None:
    send_all(http_sender(server.url), bodies, 8)
    eventually(lambda: not server.get("/api/v1/rules")["behind"], 600)


def _requests(spans: Iterator[Any]) -> Iterator[bytes]:
    while batch := list(islice(spans, 512)):
        yield export(*batch).SerializeToString()


def _quieter_agents(seconds: int) -> Iterator[Any]:
    """Runs without end, each of which announces itself and has a user."""
    rng = random.Random(2)
    verbs = ("get", "list", "search", "read", "find", "describe", "count", "show", "draft", "sync")
    while True:
        team, began = rng.randrange(200), -rng.uniform(60, seconds)
        who = {"agent": f"team-{team:03}-assistant", "run": f"task-{rng.getrandbits(48):x}"}
        user = {attributes.USER: f"user-{rng.randrange(2_000)}"}
        ended = {attributes.AGENT: who["agent"], attributes.AGENT_RUN_ID: who["run"]}
        root = span(ended | user | {attributes.RUN_STATE: "ok"}, at=began, seconds=20)
        for step in range(0, 19, 2):
            yield tool_span(
                f"mcp.service{team % 50}.{rng.choice(verbs)}_record",
                {"id": rng.randrange(100_000)},
                **who,
                more=user | {attributes.REQUEST_ID: f"req-{rng.getrandbits(48):x}"},
                error="timed out" if rng.random() < 0.02 else None,
                parent=root,
                at=began + step,
                seconds=0.5,
            )
            if step:
                yield model_span(900, 60, **who, more=user, parent=root, at=began + step - 1)
        yield root


def _long_run() -> Iterator[Any]:
    who = {"agent": "migration-bot", "run": LONG_RUN}
    for step in range(LONG_RUN_CALLS):
        command = "wrangler deploy" if step == 5 else f"pytest -q tests/test_{step}.py"
        yield bash_span(command, **who, at=step - LONG_RUN_CALLS, seconds=0.4)
        if step % 10 == 0:
            yield model_span(200, 20, **who, at=step - LONG_RUN_CALLS + 0.5)


def _copy_back(database: Database, table: str, copies: int, seconds: int, earlier: str) -> None:
    """`earlier` is the version of the policy before its edit."""
    database.execute(f"OPTIMIZE TABLE {table} FINAL")
    database.execute(f"CREATE OR REPLACE TABLE sample ENGINE = Memory AS SELECT * FROM {table}")
    shift, edited = f"copy * {seconds}", f"toDateTime('{last_month():%F}')"
    seen_once = "(SELECT arguments FROM sample GROUP BY arguments HAVING count() = 1)"
    changes = {
        "writer": "copy",
        "trace_id": "sipHash128(trace_id, copy)",
        "id": "concat(id, copy)",
        "revision": f"{microseconds(_BEGUN)} - {shift} * 1000000",
        "policy_version": f"if(time - {shift} < {edited}, '{earlier}', policy_version)",
        "arguments": f"""
            if(arguments IN {seen_once},
               concat('{{"copy":', copy, ',', substring(arguments, 2)), arguments)
        """,
    }
    for name in ("agent_run_id", "session_id", "request_id"):
        changes[name] = f"if({name} = '', '', concat({name}, '-', copy))"
    selected = ", ".join(
        f"{column['name']} - {shift}"
        if column["type"].startswith("DateTime")
        else changes.get(column["name"], column["name"])
        for column in database.rows("DESCRIBE sample")
    )
    for first in reversed(range(1, copies, _COPIES_IN_A_PART)):
        # Each insert makes one part that counts as merged, like the old parts of a real store.
        database.execute(
            f"""
            INSERT INTO {table} SELECT {selected} FROM sample
            ARRAY JOIN range({first}, {min(first + _COPIES_IN_A_PART, copies)}) AS copy
            SETTINGS optimize_on_insert = 1, min_insert_block_size_bytes = 0, max_insert_threads = 1
            """
        )
    database.execute("DROP TABLE sample")


if __name__ == "__main__":
    with stores(__doc__):
        pass
