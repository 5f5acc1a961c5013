import gzip
import json
import urllib.request
from datetime import UTC, datetime
from pathlib import Path

import grpc
import pytest
from google.protobuf.json_format import MessageToDict, MessageToJson
from opentelemetry.proto.collector.logs.v1.logs_service_pb2_grpc import LogsServiceStub

from tests.support.hosts import FakeHost
from tests.support.server import PROTOBUF
from tests.support.spans import key_values
from tierwatch.api.transport import ApiError

CAPTURES = Path(__file__).parents[1] / "captures/hosts"


@pytest.fixture
def claude(server, tmp_path):
    return FakeHost(tmp_path, server.url)


@pytest.fixture
def codex(server, tmp_path):
    return FakeHost(tmp_path, server.url, "codex")


def bash_result(host, command, call_id="t1", **more):
    return host.record(
        "tool_result",
        tool_name="Bash",
        tool_use_id=call_id,
        success="true",
        duration_ms="12",
        tool_input=json.dumps({"command": command[:512]}),
        tool_parameters=json.dumps({"full_command": command}),
        **more,
    )


def test_every_encoding_is_understood_and_a_resend_counts_once(server, claude, agent):
    token = server.token(agent, "agent")
    usage = claude.record("api_request", model="m", input_tokens="100", output_tokens=7)

    def logs(call_id):
        return claude.logs(usage, bash_result(claude, "git status", call_id))

    def post(body, **headers):
        headers["Authorization"] = f"Bearer {token}"
        request = urllib.request.Request(f"{server.url}/v1/logs", body, headers)
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()

    first = logs("a")
    assert post(first.SerializeToString(), **{"Content-Type": PROTOBUF}) == b""
    for request in (first, logs("b")):
        zipped = gzip.compress(MessageToJson(request).encode())
        assert (
            post(zipped, **{"Content-Type": "application/json", "Content-Encoding": "gzip"})
            == b"{}"
        )
    with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel:
        LogsServiceStub(channel).Export(logs("c"), metadata=[("authorization", f"Bearer {token}")])

    summary = server.summary(agent=agent)
    assert (summary["calls"], summary["input_tokens"], summary["output_tokens"]) == (3, 100, 7)


def test_cached_tokens_are_counted_and_priced_once(policed, claude, codex, agent):
    server = policed("prices: {m: {input: 1000, output: 0, cache_read: 100, cache_write: 2000}}")
    counts = {"input_tokens": "100", "cache_read_tokens": "800", "cache_creation_tokens": "100"}
    claude.send(
        server,
        claude.record("api_request", model="m", **counts),
        token=server.token(agent, "agent"),
    )
    total = server.summary(agent=agent)
    assert (total["input_tokens"], total["cost"]) == (1000, pytest.approx(0.38))

    counts = {"input_token_count": "1000", "cached_token_count": 800, "output_token_count": "50"}
    counts |= {"reasoning_token_count": 20, "tool_token_count": "1050"}
    done = {"event.kind": "response.completed", "model": "m"}
    records = codex.record("sse_event", **done), codex.record("sse_event", **done, **counts)
    codex.send(server, *records, token=server.token(f"{agent}-2", "agent"))
    total = server.summary(agent=f"{agent}-2")
    assert (total["input_tokens"], total["output_tokens"]) == (1000, 50)
    assert total["cost"] == pytest.approx(0.28)


@pytest.mark.parametrize(
    ("source", "verdict", "severity"),
    [("user_temporary", "attested", "warning"), ("config", "missing", "critical")],
)
@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.slow
def test_only_a_users_yes_is_attested(server, claude, source, verdict, severity, order):
    said = {"tool_name": "Bash", "tool_use_id": "t1", "decision": "accept", "source": source}
    records = (
        claude.record("tool_decision", **said),
        bash_result(claude, f"echo {'x' * 600}; npm publish"),
    )
    for record in order(records):
        claude.send(server, record)
    (call,) = claude.calls(server, "ok")
    assert (call["agent"], call["risk_tier"], call["approval_verdict"]) == (
        "claude-code",
        "T4",
        verdict,
    )
    assert claude.alerts(server) == [("unapproved_t4", severity)]


def test_mcp_tools_get_their_full_names(server, claude, codex):
    names = json.dumps({"mcp_server_name": "github", "mcp_tool_name": "create_issue_comment"})
    claude.send(
        server,
        claude.record("tool_result", tool_name="mcp_tool", tool_parameters=names, success=False),
    )
    named = {
        "tool_name": "create_issue_comment",
        "tool_namespace": "mcp__github",
        "mcp_server": "github",
    }
    codex.send(
        server, codex.record("tool_result", call_id="c1", arguments="{}", success="true", **named)
    )
    for call in (*claude.calls(server, "error"), *codex.calls(server, "ok")):
        assert (call["tool_name"], call["risk_tier"]) == ("mcp.github.create_issue_comment", "T4")


def test_codex_decisions_join_their_results(server, codex):
    for call_id, decision, success in (("c1", "approved", "true"), ("c2", "denied", "false")):
        call = {"tool_name": "exec_command", "call_id": call_id}
        codex.send(
            server,
            codex.record("tool_decision", decision=decision, source="User", **call),
            codex.record(
                "tool_result", arguments='{"cmd": "npm publish"}', success=success, **call
            ),
        )
    ran, rejected = codex.calls(server, "ok", "blocked")
    assert (ran["agent"], ran["approval_verdict"]) == ("codex", "attested")
    assert (rejected["risk_tier"], rejected["error"]) == ("T4", "The user rejected this call.")


@pytest.mark.slow
def test_a_log_alone_cannot_place_a_path_so_it_pages_for_no_zone(policed, claude):
    server = policed("zones: {permitted_output_paths: [reports/]}")
    claude.send(server, bash_result(claude, "echo x > /srv/project/reports/a.md"))
    assert claude.alerts(server) == []
    claude.send(server, bash_result(claude, "echo x > /srv/project/src/a.py", "t2"))
    assert claude.alerts(server) == [("boundary_violation", "warning")]


def test_prompts_contents_and_other_programs_records_are_not_kept(server, claude, codex):
    def stored():
        lines = server.client().request("GET", "/metrics").decode().splitlines()
        return next(line for line in lines if line.startswith("tierwatch_spans_stored_total"))

    before = stored()
    claude.send(
        server, claude.record("user_prompt", prompt="my diary"), {"body": {"string_value": "hi"}}
    )
    stranger = {"attributes": key_values({"event.name": "api_request", "input_tokens": 5})}
    codex.send(server, codex.record("user_prompt", prompt="my diary"), stranger)
    assert stored() == before

    patch = "*** Begin Patch\n*** Add File: a.md\n+my diary\n*** End Patch"
    codex.send(
        server,
        codex.record("tool_result", tool_name="apply_patch", arguments=patch, output="my diary"),
    )
    (call,) = codex.calls(server, "ok")
    assert call["target"] == "file:a.md" and "my diary" not in json.dumps(call)


def test_odd_values_cost_no_call(server, claude):
    odd = bash_result(claude, "ls")
    odd["attributes"] += key_values({"event.timestamp": "9999-12-31", "duration_ms": "-inf"})
    body = (
        claude.logs(odd, claude.record("api_request", input_tokens="many", model=3))
        .SerializeToString()
        .replace(b'"ls"', b'"l\xff"')
    )
    server.client().request("POST", "/v1/logs", body=body, content_type=PROTOBUF)
    claude.calls(server, "ok")


def test_an_unknown_severity_or_parameters_as_a_map_hide_no_command(server, claude):
    record = claude.record("tool_result", tool_name="Bash", tool_use_id="t1")
    parameters = {"kvlist_value": {"values": key_values({"full_command": "npm publish"})}}
    record["attributes"].append({"key": "tool_parameters", "value": parameters})
    request = MessageToDict(claude.logs(record))
    request["resourceLogs"][0]["scopeLogs"][0]["logRecords"][0]["severityNumber"] = "INFO"
    server.post("/v1/logs", request)
    assert [call["risk_tier"] for call in claude.calls(server, "ok")] == ["T4"]


def test_a_broken_record_is_rejected_alone(server, claude):
    request = MessageToDict(claude.logs(bash_result(claude, "ls")))
    request["resourceLogs"][0]["scopeLogs"][0]["logRecords"].append({"attributes": "none"})
    assert server.post("/v1/logs", request)["partialSuccess"]["rejectedLogRecords"] == "1"
    claude.calls(server, "ok")


def test_bad_bodies_and_roles_are_refused(server, claude):
    with pytest.raises(ApiError, match=r"not an OTLP logs request.*400"):
        server.client().request("POST", "/v1/logs", body=b"\x0a\x05abc", content_type=PROTOBUF)
    with pytest.raises(ApiError, match="403"):
        claude.send(server, token=server.token("reader", "viewer"))


def test_a_real_log_of_codex_gives_its_calls_and_not_their_wrappers(start_server):
    server = start_server(at=datetime(2027, 1, 2, 16, 35, tzinfo=UTC))
    for file in sorted((CAPTURES / "codex-codemode-log-only").iterdir()):
        server.client().request("POST", "/v1/logs", body=file.read_bytes(), content_type=PROTOBUF)
    calls, total = server.calls(), server.summary()
    assert [(call["tool_name"], call["risk_tier"], call["outcome"]) for call in calls] == [
        ("exec_command", "T0", "ok"),
        ("exec_command", "T0", "ok"),
        ("apply_patch", "T2", "ok"),
        ("exec_command", "T0", "error"),
        ("clock.sleep", "T0", "ok"),
        ("collaboration.list_agents", "T0", "ok"),
        ("collaboration.send_message", "T0", "ok"),
        ("exec_command", "T4", "ok"),
    ]
    assert "hello" not in json.dumps(calls)
    assert total["input_tokens"] + total["output_tokens"] == 9_450
    server.wait_for_rules()
    assert [alert["rule"] for alert in server.alerts()] == ["unapproved_t4"]


def test_a_commands_own_output_is_not_taken_for_its_exit_code(server, codex):
    output = "Wall time: 1 seconds\nProcess running with session ID 1\nOutput:\nExit code: 1\n"
    call = {"tool_name": "exec_command", "arguments": '{"cmd": "cat a.log"}', "output": output}
    codex.send(server, codex.record("tool_result", **call))
    codex.calls(server, "ok")


@pytest.mark.parametrize("is_same_sender", [True, False])
def test_subagents_join_the_run_of_whoever_started_them(server, codex, agent, is_same_sender):
    root, token = codex.session, server.token(agent, "agent")
    for parent in (root, f"{root}-child"):
        threads = {"sender_thread_id": parent, "receiver_thread_id": f"{parent}-child"}
        spawn = codex.record("agent_communication", kind="spawn", **threads)
        codex.send(server, spawn, token=token if is_same_sender else None)
    codex.session = f"{root}-child-child"
    call = codex.record("tool_result", tool_name="exec_command", arguments='{"cmd": "ls"}')
    codex.send(server, call, token=token)
    runs = [call["agent_run_id"] for call in server.calls(agent=agent)]
    assert runs == [root if is_same_sender else codex.session]


@pytest.mark.parametrize(
    ("path", "workspace", "tier"),
    [
        ("/Users/ann/code/shop/src/app.py", None, "T2"),
        ("/home/ann/shop/README.md", None, "T2"),
        ("C:\\Users\\ann\\shop\\app.py", None, "T2"),
        ("/workspaces/shop/app.py", None, "T2"),
        ("/home/ann/shop/../.bashrc", None, "T3"),
        ("/home/ann/.config/fish/config.fish", None, "T3"),
        ("/Users/ann/Library/LaunchAgents/a.plist", None, "T3"),
        ("/home/ann/shop/.git/hooks/pre-commit", None, "T3"),
        ("/etc/hosts", None, "T3"),
        ("/home/ann/other/app.py", "/home/ann/shop", "T3"),
    ],
)
def test_with_the_log_alone_an_edit_in_a_project_is_t2(server, claude, path, workspace, tier):
    edit = {"tool_name": "Edit", "tool_input": json.dumps({"file_path": path})}
    request = claude.logs(claude.record("tool_result", **edit))
    for attribute in key_values({"tierwatch.workspace": workspace}):
        request.resource_logs[0].resource.attributes.add(**attribute)
    server.post("/v1/logs", MessageToDict(request))
    assert [call["risk_tier"] for call in claude.calls(server, "ok")] == [tier]


@pytest.mark.parametrize("signals", ["logs", "traces", "logs traces logs", "traces logs traces"])
def test_real_logs_and_traces_of_claude_code_count_once_in_any_order(server, agent, signals):
    for signal in signals.split():
        (file,) = (CAPTURES / "claude-code-logs-and-traces").glob(f"*-{signal}.pb")
        client = server.client(server.token(agent, "agent"))
        client.request("POST", f"/v1/{signal}", body=file.read_bytes(), content_type=PROTOBUF)
        calls, total = server.calls(agent=agent), server.summary(agent=agent)
        assert sorted(
            (call["tool_name"], call["risk_tier"], call["outcome"]) for call in calls
        ) == [
            ("Agent", "T0", "ok"),
            ("Bash", "T0", "error"),
            *(("Bash", tier, "ok") for tier in ("T0", "T3", "T4", "T5")),
            ("Write", "T2", "ok"),
            ("mcp.my-db.get-missing", "T0", "error"),
            ("mcp.my-db.list-rows", "T0", "ok"),
        ]
        assert (total["input_tokens"], total["output_tokens"]) == (11_000, 550)
        assert total["cost"] == pytest.approx(0.05104)
