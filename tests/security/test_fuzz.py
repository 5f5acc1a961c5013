"""Seeded odd input, followed through the call builder, the rules and every list."""

import json
import os
import random
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tests.security.raw import JSON, MINT, ask, bearer, post
from tests.support.server import JUSTIFICATION
from tests.support.spans import bash_span, export, key_values
from tierwatch.conventions import attributes, stock_spans
from tierwatch_cli.errors import BadInput
from tierwatch_cli.importing.plan import Defaults, plan_import

pytestmark = pytest.mark.slow

# Raise it for a longer search.
ROUNDS = int(os.environ.get("TIERWATCH_TEST_FUZZ_ROUNDS", "1"))
TEXTS = [
    *(
        "",
        " ",
        "\0",
        "a\0b",
        "\\",
        "\\N",
        "'",
        '"',
        "%",
        "{x:String}",
        "\n",
        "\u202e",
        "😀" * 5_000,
    ),
    *(
        "x" * 70_000,
        "-1",
        "nan",
        "-1e300",
        "9" * 400,
        "٣",
        "true",
        "null",
        "[]",
        "{}",
        "{",
        "[[1]]",
    ),
    *('"\\ud83d"', '{"\\ud83d": "\\udc00"}', '{"reads": ["\\ud83d"], "writes": 1}', "{'a': {1}}"),
    *(
        '{"lc_agent_name": "\\ud83d\\q"}',
        '{"result.id": 1, "arguments.order_id": ""}',
        '["\\u0000"]',
    ),
    '[{"type": "tool_call", "name": "\\ud83d", "args": {"a": 1e999}}]',
]
NUMBERS = [0, -1, 1, 2**63 - 1, -(2**63), 1e308, -1e308, float("nan"), float("inf"), True]
TIMES = [0, 1, 1_000, 2**63, 2**64 - 1, 9_214_646_399_999_999_000, 4 * 10**18]
ARGUMENTS = [
    {key: template.replace("§", odd)}
    for key, template in [
        ("command", "rm -rf /§"),
        ("command", "curl -d a https://§/"),
        ("command", "npm publish --tag §"),
        ("command", f"{MINT} --user-name §"),
        ("path", "evals/§"),
        ("sql", "delete from §"),
        ("order_id", "§"),
    ]
    for odd in ("a", "\0", "\ud83d", "\\", "😀" * 3_000)
] + [{"amount": amount, "order_id": "A"} for amount in (1e308, "1e999", 10**400, [], -0.0)]
USUAL = {
    "tool_name": ["bash", "bash", "refund", "get_order", "write_file", "run_sql", "mcp.a.b"],
    "gen_ai.tool.call.arguments": list(map(json.dumps, ARGUMENTS)),
    "gen_ai.agent.name": ["fenced", "free"],
    "agent_run_id": ["one", "two"],
    "risk_tier": ["T0", "T4", "T5"],
    "tierwatch.basis": ["builtin", "unknown"],
    "tierwatch.outcome": ["ok", "error", "blocked", "unknown"],
    "tierwatch.layer": ["library", "intent", "gate", "mcp-server", "pre_hook", "host_log"],
    "tierwatch.decision": ["deny", "needs_approval"],
    "tierwatch.request_id": ["r"],
    "tierwatch.run.state": ["started", "ok"],
    "gen_ai.request.model": ["gpt-4o"],
    "gen_ai.usage.input_tokens": [10, 2**62],
}
KEYS = sorted(
    {value for name, value in vars(attributes).items() if name.isupper() and isinstance(value, str)}
    | {*stock_spans.ARGUMENTS, *stock_spans.RESULT, *stock_spans.SESSION, stock_spans.METADATA}
    | {"", "\0", "k" * 70_000}
)
LOGGED = {
    "event.name": [
        "codex.tool_result",
        "codex.sse_event",
        "claude_code.tool_result",
        "claude_code.api_request",
    ],
    "event.kind": ["response.completed"],
    "event.timestamp": ["0001-01-01T00:00+23:59", "9999-12-31T23:59-23:59", "2026-01-01"],
    "tool_name": ["Bash", "shell"],
    **dict.fromkeys(("tool_input", "arguments"), USUAL["gen_ai.tool.call.arguments"]),
    "tool_parameters": [
        '{"full_command": "\\ud83d", "mcp_tool_name": "\\ud83d"}',
        '{"full_command": 1}',
    ],
    **dict.fromkeys(("session.id", "tool_use_id", "call_id", "model", "output"), ("a",)),
    **dict.fromkeys(("duration_ms", "input_tokens", "input_token_count"), (5, -1e300)),
}


def odd_fields(rng, usual, keys=()):
    fields = {key: rng.choice(values) for key, values in usual.items() if rng.random() < 0.7}
    chosen = rng.sample([*usual, *keys], rng.randrange(4))
    return fields | {key: rng.choice(TEXTS + NUMBERS) for key in chosen}


def odd_span(rng):
    """Ids come from few enough that spans collide, nest and form loops."""
    now = int(datetime.now(UTC).timestamp() * 1e9)
    start, end = (rng.choice([now] * 10 + TIMES) for _ in range(2))
    return Span(
        trace_id=bytes([rng.randrange(1, 30)]) * 16,
        span_id=bytes([rng.randrange(30)]) * 8,
        parent_span_id=bytes([rng.randrange(30)]) * rng.choice([0, 8, 8, 3]),
        name=rng.choice(["tools", *TEXTS]),
        kind=rng.choice([1, 2, -1, 99]),
        start_time_unix_nano=start,
        end_time_unix_nano=end,
        attributes=key_values(odd_fields(rng, USUAL, KEYS)),
        events=[
            {"name": "gen_ai.tool.message", "attributes": key_values({"content": text})}
            for text in rng.sample(TEXTS, rng.randrange(2))
        ],
        status={"code": rng.choice([0, 2, 99]), "message": rng.choice(TEXTS)},
    )


def odd_logs(rng):
    records = [
        {"time_unix_nano": rng.choice(TIMES), "attributes": key_values(odd_fields(rng, LOGGED))}
        for _ in range(30)
    ]
    return ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": records}]}])


def damaged(rng, content):
    at = rng.randrange(len(content))
    patch = rng.choice([b"", b"\0", b"\xff" * 10, b'"', b"\n", b",", b"9" * 30, rng.randbytes(1)])
    return content[:at] + patch + content[at + rng.choice([0, 1, 1, 5, len(content)]) :]


def with_one_odd_value(rng, value):
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.1:
        return rng.choice([*TEXTS, *NUMBERS, "\ud83d", 10**30, None, [], {}, [None]])
    key = rng.choice([*value] if isinstance(value, dict) else range(len(value)))
    changed = value.copy()
    changed[key] = with_one_odd_value(rng, value[key])
    return changed


def assert_all_is_listed(server):
    server.wait_for_rules()
    month, admin = f"{datetime.now(UTC):%Y-%m}", bearer(server.token("admin", "admin"))
    for path, methods in server.get("/openapi.json")["paths"].items():
        path = path.replace("{month}", month)
        if "get" in methods and "{" not in path:
            query = "agent_run_id=one" if "timeline" in path else "limit=1000"
            assert ask(server.port, "GET", f"{path}?{query}", headers=admin)[0] == 200, path
    assert (
        ask(server.port, "GET", "/api/v1/reviews/2096-10", headers=bearer(server.owner_token))[0]
        < 500
    )


def test_odd_spans_and_logs_are_taken_and_cost_no_neighbour(target, agent):
    rng, tokens = (
        random.Random(1),
        [None, target.token("fenced", "agent"), target.token("free", "agent")],
    )
    for _ in range(3 * ROUNDS):
        target.send(*(odd_span(rng) for _ in range(60)), token=rng.choice(tokens))
        target.send(*(odd_span(rng) for _ in range(60)), bash_span(MINT, agent=agent))
        assert post(target, "/v1/logs", odd_logs(rng).SerializeToString())[0] == 200
        target.summary()
    assert target.summary(agent=agent)["by_tier"]["T5"] == 3 * ROUNDS
    assert len(target.alerts(agent=agent, rule="t5_attempt")) == 3 * ROUNDS
    assert_all_is_listed(target)


def test_damaged_requests_are_taken_or_refused(target):
    rng = random.Random(2)
    logs = odd_logs(rng)
    del logs.resource_logs[0].scope_logs[0].log_records[2:]
    for path, request in (("/v1/traces", export(bash_span(MINT))), ("/v1/logs", logs)):
        document = MessageToDict(request)
        for span in (
            document.get("resourceSpans", [{}])[0].get("scopeSpans", [{}])[0].get("spans", ())
        ):
            span |= {"traceId": "ab" * 16, "spanId": "cd" * 8}
        for _ in range(25 * ROUNDS):
            answers = [
                post(target, path, damaged(rng, request.SerializeToString())),
                post(target, path, damaged(rng, json.dumps(document).encode()), JSON),
                post(target, path, json.dumps(with_one_odd_value(rng, document)), JSON),
            ]
            assert {status for status, _ in answers} <= {200, 400, 415}, answers


def test_odd_values_in_sound_api_requests_are_taken_or_refused(target):
    rng, admin = random.Random(3), bearer(target.token("root", "admin"))
    who = {
        "agent": "free",
        "agent_run_id": "one",
        "user": "kim",
        "environment": "a",
        "workspace": "/a",
    }
    for _ in range(20 * ROUNDS):
        ids = {"trace_id": rng.randbytes(16).hex(), "span_id": rng.randbytes(8).hex()}
        tool, arguments = rng.choice(USUAL["tool_name"]), rng.choice(ARGUMENTS)
        more = dict.fromkeys(("request_id", "tool_call_id", "declared_target"), ids["span_id"])
        listed = {"name": "a", "digest": ids["trace_id"], "definition": {"description": arguments}}
        requests = {
            "gate/check": ids | who | more | {"tool_name": tool, "arguments": arguments},
            "gate/finish": ids | {"outcome": "ok", "carried": {"result.id": "a"}},
            "approvals": JUSTIFICATION | who | {"requested_tool": tool, "arguments": arguments},
            "definitions": {
                "server_id": "a",
                "listing_id": "a" * 32,
                "agent": "free",
                "tools": [listed],
            },
        }
        for path, request in requests.items():
            body = json.dumps(with_one_odd_value(rng, request))
            status, _ = post(target, f"/api/v1/{path}", body, JSON, admin)
            assert status < 500, (path, body[:2_000])
    assert_all_is_listed(target)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "pb"])
def test_a_damaged_file_is_imported_or_refused_with_a_message(target, tmp_path, suffix):
    rng, file = random.Random(4), tmp_path / f"calls.{suffix}"
    call = {"tool": "bash", "arguments": {"command": MINT}, "time": "2026-01-02T03:04:05+01:00"}
    call |= {
        "duration_ms": 5,
        "agent": "a",
        "run": "r",
        "outcome": "error",
        "error": "e",
        "result": 1,
    }
    request = export(bash_span(MINT))
    document = MessageToDict(request) if suffix == "json" else call
    sound = {
        "csv": b"tool,command,date,time,duration_ms\nbash,ls,31/01/2026,10:00,5\n"
        b"bash,pwd,,1767225600,0\n",
        "pb": request.SerializeToString(),
    }.get(suffix, json.dumps(document).encode())
    bodies = []
    for _ in range(150 * ROUNDS):
        is_json = "json" in suffix and rng.random() < 0.7
        odd = json.dumps(with_one_odd_value(rng, document)).encode()
        file.write_bytes(odd if is_json else damaged(rng, sound))
        with suppress(BadInput):
            bodies += [request.body for request in plan_import(file, Defaults()).requests]
    assert bodies
    target.send_bytes(b"".join(bodies))


def test_schemathesis_finds_no_server_error(target, tmp_path):
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{target.url}/openapi.json"]
    command += ["--checks", "not_a_server_error", "--phases", "examples,fuzzing", "--seed", "1"]
    command += ["--max-examples", str(2 * ROUNDS), "--generation-database", "none", "--no-shrink"]
    command += ["--suppress-health-check", "all", "--request-timeout", "60"]
    command += ["--header", f"Authorization: Bearer {target.token('root', 'admin')}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-8_000:] + done.stderr
