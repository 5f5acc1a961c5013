"""Spans that share an id are one call only if they say the same."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.cli import tierwatch
from tests.support.spans import bash_span, export, model_span, span

ID = {"gen_ai.tool.call.id": "Bash:0"}
OURS = ID | {"tierwatch.outcome": "ok"}


def send_singly(server, spans, agent):
    for each in spans:
        server.send(each)
        server.calls(agent=agent)


def commands(server, agent):
    return [call["arguments"]["command"] for call in server.calls(agent=agent)]


def with_ids_of(first, other):
    other.trace_id, other.span_id = first.trace_id, first.span_id
    return other


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.slow
def test_a_program_that_draws_the_same_ids_in_each_run_loses_nothing(server, agent, run, order):
    spans = []
    for number, command in enumerate(["ls", "npm publish", "npm publish"]):
        timing = {"at": number * 10 - 60, "seconds": 1}
        root = span({"gen_ai.agent.name": agent, "agent_run_id": f"{run}-{number}"}, **timing)
        root = with_ids_of(spans[0], root) if spans else root
        inner = bash_span(command, parent=root, **timing), model_span(10, parent=root, **timing)
        spans += [root, *(map(with_ids_of, spans[1:3], inner) if spans else inner)]
    send_singly(server, order(spans * 2), agent)
    assert [(call["agent_run_id"], call["risk_tier"]) for call in server.calls(agent=agent)] == [
        (f"{run}-{number}", tier) for number, tier in enumerate(["T0", "T4", "T4"])
    ]
    assert server.summary(agent=agent)["input_tokens"] == 30


def test_a_span_with_no_time_counts_once_however_often_it_comes(server, agent):
    undated = bash_span("ls", agent=agent)
    undated.start_time_unix_nano = undated.end_time_unix_nano = 0
    send_singly(server, [undated] * 2, agent)
    assert commands(server, agent) == ["ls"]


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.slow
def test_our_record_stands_for_one_of_the_frameworks_with_its_call_id(server, agent, run, order):
    said = [("npm publish", ID), ("wrangler deploy", ID), ("wrangler deploy", OURS)]
    said += [("wrangler deploy", ID), ("ls", ID)]
    spans = [
        bash_span(command, agent=agent, run=run, more=more, at=at - 60)
        for at, (command, more) in enumerate(said)
    ]
    send_singly(server, order(spans), agent)
    assert commands(server, agent) == ["npm publish", "wrangler deploy", "wrangler deploy", "ls"]


def test_a_call_with_no_result_is_not_resumed_under_another_id(server, agent, run):
    for call_id, result in (("c1", None), ("c2", "done")):
        more = {"gen_ai.tool.call.id": call_id}
        call = bash_span("wrangler deploy", agent=agent, run=run, result=result, more=more)
        request = export(call, scope="openinference.instrumentation.openai_agents")
        server.send_bytes(request.SerializeToString())
    assert [call["outcome"] for call in server.calls(agent=agent)] == ["unknown", "ok"]


def test_rows_of_a_file_that_share_their_ids_are_calls_of_their_own(server, agent, tmp_path):
    live = bash_span("ls", agent=agent, at=-3600, seconds=1)
    server.send(live)
    ids = {"trace_id": live.trace_id.hex(), "span_id": live.span_id.hex(), "call_id": "Bash:0"}
    rows = [
        ids | {"agent": agent, "tool": "bash", "command": command, "time": f"{day} 10:00:00"}
        for command, day in (("ls", days_ago(3)), ("pytest", days_ago(2)), ("pytest", days_ago(1)))
    ]
    (file := tmp_path / "calls.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for _ in range(2):
        tierwatch("import", file, "--url", server.url)
        assert commands(server, agent) == ["pytest", "pytest", "ls"]


def days_ago(days):
    return datetime.now(UTC).date() - timedelta(days)
