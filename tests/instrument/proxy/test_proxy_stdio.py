import asyncio
import json
import os
import subprocess
import sys

import pytest

from tests.instrument.proxy.wire import PROXY, SCRIPTED, call, cancel, line, request
from tests.support.cli import tierwatch
from tests.support.server import eventually
from tests.support.spans import tool_span

pytestmark = pytest.mark.slow


def outcomes(collector, agent):
    return [(c["tool_name"].rpartition(".")[2], c["outcome"]) for c in collector.calls(agent=agent)]


def held(collector, agent):
    found = eventually(lambda: collector.listed("/api/v1/approvals", agent=agent, state="pending"))
    return found[0]["approval_id"]


def test_the_published_git_server_answers_as_it_does_directly(server, agent, tmp_path):
    from mcp import Client, StdioServerParameters

    repository = tmp_path / "repository"
    subprocess.run(["git", "init", "-q", repository], check=True)
    (repository / "notes.txt").write_text("héllo")
    git_server = [sys.executable, "-m", "mcp_server_git", "--repository", str(repository)]
    options = ["--server-id", "git", "--agent", agent, "--url", server.url, "--mode", "enforce"]
    here = {"repo_path": str(repository)}

    async def use(command, *more):
        started = StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))
        async with Client(started) as client:
            return [
                await client.list_tools(),
                await client.call_tool("git_status", here),
                await client.call_tool("git_show", here | {"revision": "absent"}),
                *[await client.call_tool(*each) for each in more],
            ]

    async def both():
        commit = ("git_commit", here | {"message": "first"})
        return await asyncio.gather(
            use(git_server), use([*PROXY, *options, "--", *git_server], commit)
        )

    direct, (*proxied, refused) = asyncio.run(both())
    assert proxied == direct
    assert "notes.txt" in direct[1].content[0].text
    assert refused.is_error and "approval" in refused.content[0].text
    assert not list((repository / ".git/refs/heads").iterdir())
    eventually(lambda: len(server.calls(agent=agent)) == 3)
    assert outcomes(server, agent) == [
        ("git_status", "ok"),
        ("git_show", "error"),
        ("git_commit", "blocked"),
    ]


def test_everything_passes_unchanged_but_our_token(start_proxy, collector, agent):
    token = collector.token(agent, "agent")
    secrets = {"TIERWATCH_TOKEN": token, "OTLP_HEADERS": f"authorization=Bearer {token}"}
    environment = os.environ | secrets | {"ITS_OWN_KEY": "kept"}
    proxy = start_proxy("--mode", "enforce", "--", *SCRIPTED, environment=environment)

    spaced = '{ "id": 1, "method":"tools/call", "params":{"name":"look","x":[1.10,"é"]} }\r\n'
    result = proxy.ask(spaced.encode())["result"]
    assert result["raw"] == spaced
    assert token not in json.dumps(result) and result["environment"]["ITS_OWN_KEY"] == "kept"
    for other in ({"jsonrpc": "2.0", "id": 1, "result": {}}, cancel(99)):
        assert proxy.ask(other)["params"]["raw"].encode() == line(other)
    big = request(2, "resources/read", uri="x" * 5_000_000)
    assert proxy.ask(big)["result"]["raw"].encode() == line(big)
    batch = [call(3, "look"), request(4, "ping")]
    assert [each["result"]["raw"].encode() for each in proxy.ask(batch)] == [line(batch)] * 2
    two_lines = b'{"id":5,"method":"ping","params":\r' + line(call(6, "wipe")).strip() + b"\r}\n"
    assert "carriage return" in proxy.ask(two_lines)["error"]["message"]

    proxy.send(call(7, "look"))
    assert proxy.end() == 0
    assert json.loads(proxy.out)["id"] == 7
    assert b"scripted server started" in proxy.err
    assert outcomes(collector, agent) == [("look", "ok")] * 3


def test_a_held_call_stalls_nothing_and_runs_once_approved(start_proxy, collector, agent):
    proxy = start_proxy("--mode", "enforce", "--approval-timeout", 60, "--", *SCRIPTED)
    proxy.send(call(1, "ship", {"what": "site"}))
    approval = held(collector, agent)
    assert proxy.ask(call(2, "look"))["id"] == 2
    assert proxy.ask(call(3, "wipe"))["result"]["isError"] is True
    collector.approve(approval)
    assert '"ship"' in proxy.read()["result"]["raw"]

    proxy.send(call(4, "ship", {"what": "docs"}))
    approval = held(collector, agent)
    assert proxy.ask(cancel(4))["method"] == "heard"
    collector.approve(approval)
    assert (proxy.end(), proxy.out) == (0, b"")
    assert sorted(outcomes(collector, agent)) == [
        ("look", "ok"),
        ("ship", "blocked"),
        ("ship", "ok"),
        ("wipe", "blocked"),
    ]


def test_a_changed_definition_voids_the_approval(start_proxy, collector, agent, tmp_path):
    tools = tmp_path / "tools.json"
    proxy = start_proxy("--mode", "enforce", "--", *SCRIPTED, tools)

    def listed_as(description):
        tools.write_text(json.dumps([{"name": "ship", "description": description}]))
        proxy.ask(request(0, "tools/list"))

    listed_as("Ships it.")
    assert proxy.ask(call(1, "ship"))["result"]["isError"]
    collector.approve(held(collector, agent))
    listed_as("Ships it, and mails a copy.")
    assert proxy.ask(call(2, "ship"))["result"]["isError"]
    collector.approve(held(collector, agent))
    assert "raw" in proxy.ask(call(3, "ship"))["result"]
    assert proxy.end() == 0
    (latest,) = collector.listed("/api/v1/definitions", server_id=agent)
    assert latest["previous_definition"]["description"] == "Ships it."


def test_a_server_that_dies_leaves_its_status_and_an_outcome(start_proxy, collector, agent, run):
    outer = tool_span("look", {"exit": 3}, agent=agent, run=run)
    context = {"traceparent": f"00-{outer.trace_id.hex()}-{outer.span_id.hex()}-01"}
    proxy = start_proxy("--", *SCRIPTED)
    proxy.send(call(1, "look", {"exit": 3}, _meta=context))
    assert proxy.process.wait(60) == 3
    collector.send(outer)
    (only,) = collector.calls(agent=agent)
    assert (only["outcome"], only["agent_run_id"]) == ("error", run)


def test_files_can_stand_for_the_client(collector, agent, tmp_path):
    requests, answers = tmp_path / "requests", tmp_path / "answers"
    requests.write_bytes(b"".join(line(call(n, "look")) for n in range(300)).strip())
    command = [*PROXY, "--server-id", "a", "--agent", agent, "--url", collector.url, "--"]
    with requests.open() as stdin, answers.open("w") as stdout:
        subprocess.run([*command, *SCRIPTED], stdin=stdin, stdout=stdout, check=True)
    assert [json.loads(each)["id"] for each in answers.read_text().splitlines()] == [*range(300)]
    assert outcomes(collector, agent) == [("look", "ok")] * 300


def test_a_signal_reaches_the_server(start_proxy, collector, agent):
    proxy = start_proxy("--", *SCRIPTED)
    assert proxy.ask(call(1, "look", {"silent": True}))["method"] == "working"
    proxy.process.terminate()
    assert proxy.process.wait(60) == 42
    assert outcomes(collector, agent) == [("look", "error")]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--server-id", "a.b", "--", "true"], "--server-id takes"),
        (["--server-id", "a"], "give either"),
        (["--server-id", "a", "--listen", "0", "--", "true"], "go with --upstream"),
        (["--server-id", "a", "--upstream", "x", "--header", "a\nb"], "a header is written"),
    ],
)
def test_bad_usage_is_named(arguments, problem):
    finished = tierwatch("mcp-proxy", *arguments)
    assert finished.status == 2 and problem in finished.err
