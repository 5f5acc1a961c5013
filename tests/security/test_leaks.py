"""Each made-up secret goes in through each entrance, and is looked for wherever data rests."""

import csv
import json
import os
import secrets
import subprocess
import sys
from datetime import UTC, datetime

import ahocorasick
import pytest
from google.protobuf.json_format import MessageToDict

from tests.instrument.proxy.wire import SCRIPTED, Proxy, call
from tests.secrets_catalog import ARGUMENT_SECRET, ARGUMENTS, CALLS, SAMPLES
from tests.security.raw import JSON
from tests.support.cli import tierwatch
from tests.support.hosts import FakeHost
from tests.support.receiver import Receiver
from tests.support.server import JUSTIFICATION, Server, eventually, free_ports
from tests.support.spans import export, key_values, model_span, span, tool_span
from tests.support.store import opened

pytestmark = pytest.mark.slow

TEXTS = [sample.text for sample in SAMPLES]
EVERY_ARGUMENT = [{"command": text} for text in TEXTS] + ARGUMENTS
BODY = "the quarterly figures are confidential"
FILE = {"file_path": "notes.txt", "content": BODY}
KINDS = {sample.secret.lower(): sample.kind for sample in SAMPLES}
KINDS |= {ARGUMENT_SECRET.lower(): "structured", BODY: "body"}
SEARCH = ahocorasick.Automaton()
for secret, kind in KINDS.items():
    SEARCH.add_word(secret, kind)
SEARCH.make_automaton()

AGENT = """
import json, sys
import tierwatch

tierwatch.configure(agent="library", endpoint=sys.argv[1])
for arguments, text in json.load(sys.stdin):
    with tierwatch.run("library", user="kim"):
        with tierwatch.call("bash", arguments) as call:
            call.set_result(text)
        try:
            with tierwatch.call("ship", {"note": text, "options": [arguments]}):
                raise RuntimeError(text if "command" in arguments else "failed")
        except RuntimeError:
            pass
"""


FAILING_AGENT = """
import json, sys
import tierwatch

tierwatch.configure(agent="errors", endpoint=sys.argv[1])
for tool, arguments, error in json.load(sys.stdin):
    try:
        with tierwatch.run("errors"), tierwatch.call(tool, arguments):
            raise RuntimeError(error)
    except RuntimeError:
        pass
"""
# Nothing in these errors marks a secret or a body. Only the call's arguments do.
REPEAT = f"no such entry {ARGUMENT_SECRET}"
FAILURES = [(tool, arguments, REPEAT) for tool, arguments in CALLS]
FAILURES += [("deploy", arguments, REPEAT) for arguments in ARGUMENTS]
FAILURES.append(("Write", FILE, f"no room for {BODY}"))
AT_STAKE = [
    ("delete_secret", {"secret": "prod-db"}),
    ("transfer", {"token": "USDC", "token_amount": 250}),
    ("execute", {"text": "DROP TABLE users"}),
]


def leaks(content):
    """Hosts are stored in lower case, so case is no hiding place."""
    text = (content.decode(errors="replace") if isinstance(content, bytes) else content).lower()
    return {kind: text[max(last - 120, 0) : last + 1] for last, kind in SEARCH.iter(text)}


def files_under(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def stock_spans(agent):
    who = {"agent": agent, "run": agent}
    spans = [tool_span("bash", each, result=BODY, **who) for each in EVERY_ARGUMENT]
    spans += [tool_span("Write", FILE, **who), span({"db.password": ARGUMENT_SECRET})]
    prompts = ("gen_ai.input.messages", "gen_ai.completion", "input.value", "ai.response.text")
    spans.append(model_span(1, more=dict.fromkeys(prompts, BODY), **who))
    for text in TEXTS:
        keys = (
            "target",
            "approval_id",
            "user.id",
            "db.statement",
            "tierwatch.refusal.reason",
            text,
        )
        named = dict.fromkeys(keys, text) | {"risk_tier": "T4", "tierwatch.outcome": "error"}
        spans.append(tool_span("ship", result=text, more=named, error=text, **who))
        spans[-1].name = text
        spans[-1].events.add(name=text, attributes=key_values({"exception.stacktrace": text}))
        spans[-1].attributes.add(
            key="list", value={"array_value": {"values": [{"string_value": text}]}}
        )
    for arguments in ARGUMENTS:
        spans.append(span({"custom.settings": json.dumps(arguments)}))
    request = export(*spans)
    for text in TEXTS:
        request.MergeFrom(export(span(), scope=text, service=text))
        request.resource_spans[-1].resource.attributes.add(
            **key_values({"process.command_line": text})[0]
        )
    return request


def through_protobuf(server, folder):
    server.send_bytes(stock_spans("protobuf").SerializeToString())


def through_json(server, folder):
    document = MessageToDict(stock_spans("json"))
    for resource in document["resourceSpans"]:
        for each in resource["scopeSpans"][0]["spans"]:
            each |= {"traceId": secrets.token_hex(16), "spanId": secrets.token_hex(8)}
    server.send_bytes(json.dumps(document).encode(), content_type=JSON)


def through_logs(server, folder):
    for name in ("claude-code", "codex"):
        host = FakeHost(folder, server.url, name)
        records = [host.record("user_prompt", prompt=BODY)]
        for number, arguments in enumerate(EVERY_ARGUMENT):
            fields = dict.fromkeys(("tool_input", "arguments"), json.dumps(arguments))
            fields |= dict.fromkeys(("tool_use_id", "call_id"), str(number))
            fields |= {"error_type": TEXTS[number % len(TEXTS)], "output": BODY, "success": "false"}
            records.append(host.record("tool_result", tool_name="Bash", **fields))
        host.send(server, *records, token=server.token("logs", "agent"))


def through_import(server, folder):
    with (folder / "calls.csv").open("w", newline="") as file:
        rows = [["bash", text, text, text, BODY] for text in TEXTS]
        csv.writer(file).writerows([["tool", "command", "target", "error", "result"], *rows])
    lines = (json.dumps({"tool": "bash", "arguments": each}) for each in EVERY_ARGUMENT)
    (folder / "calls.jsonl").write_text("\n".join(lines))
    command = "import", folder / "calls.csv", folder / "calls.jsonl", "--agent", "import"
    assert leaks(tierwatch(*command, "--dry-run").out) == {}
    assert tierwatch(*command, "--url", server.url).status == 0


def through_gate(server, folder):
    for number, arguments in enumerate(EVERY_ARGUMENT):
        ids = {"trace_id": secrets.token_hex(16), "span_id": secrets.token_hex(8)}
        request = {
            "agent": "gate",
            "agent_run_id": "gate",
            "tool_name": "bash",
            "arguments": arguments,
        }
        request |= {"declared_tier": "T4", "declared_target": TEXTS[number % len(TEXTS)]}
        assert server.post("/api/v1/gate/check", ids | request)["decision"] != "allow"


def through_approvals(server, folder):
    # Several to a field, each in a paragraph of its own.
    for start in range(0, len(TEXTS), 6):
        text = "\n\n".join(TEXTS[start : start + 6])
        fields = dict.fromkeys(set(JUSTIFICATION) - {"expiry"}, text)
        arguments = {"steps": TEXTS[start : start + 6], "more": ARGUMENTS, "body": BODY}
        request = "approvals", "approvals", "ship", arguments
        server.approve(server.request_approval(*request, **fields, target=text), note=text)
        path = f"/api/v1/approvals/{server.request_approval(*request)}/reject"
        server.post(path, {"reason": text}, server.token("kim", "approver"))
        listed = {"name": f"t{start}", "digest": "a" * 32, "definition": {"description": text}}
        listing = {
            "server_id": "a",
            "listing_id": "a" * 32,
            "agent": "approvals",
            "tools": [listed],
        }
        server.post("/api/v1/definitions", listing)
    server.send(tool_span("bash", {"command": "npm publish"}, agent="approvals"))
    (alert,) = server.alerts(agent="approvals", rule="unapproved_t4")
    server.act(alert, "acknowledge", note=text)
    server.act(alert, "silence", reason=text, expiry="1h")
    server.act(alert, "resolve", disposition="accepted", note=text)


def python(program, folder, lines, *arguments):
    environment = os.environ | {"TIERWATCH_SPOOL_DIR": str(folder / "spool")}
    command = [sys.executable, "-c", program, *arguments]
    done = subprocess.run(
        command,
        input=json.dumps(lines),
        env=environment,
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, leaks(done.stderr)) == (0, {}), done.stderr


def through_library(server, folder):
    calls = [*zip(EVERY_ARGUMENT, TEXTS * 2, strict=False), (FILE, BODY)]
    python(AGENT, folder, calls, f"http://127.0.0.1:{free_ports(1)[0]}")
    spooled = files_under(folder / "spool")
    assert (b"db.example" in spooled, leaks(spooled)) == (True, {})
    python(AGENT, folder, calls, server.url)


def through_hook(server, folder):
    host = FakeHost(folder, server.url)
    calls = [{"command": "\n\n".join(TEXTS[at : at + 12])} for at in range(0, len(TEXTS), 12)]
    for arguments in [*calls, {"steps": ARGUMENTS}]:
        event = "PostToolUseFailure", "Bash", arguments, secrets.token_hex(8)
        hook = host.hook(
            host.event(*event, error=arguments.get("command"), tool_response=BODY),
            "--agent",
            "hook",
        )
        assert leaks(hook.stderr) == {}
    host.before("Write", FILE, "--agent", "hook", mode="observe")
    eventually(lambda: server.summary(agent="hook")["calls"] == len(calls) + 2)


def through_proxy(server, folder):
    proxy = Proxy("--server-id", "a", "--agent", "proxy", "--url", server.url, "--", *SCRIPTED)
    for number, arguments in enumerate([*EVERY_ARGUMENT, FILE]):
        assert "result" in proxy.ask(call(number, "bash", arguments))
    assert (proxy.end(), leaks(proxy.err)) == (0, {})


def through_errors(server, folder):
    calls = FAILURES + [(tool, arguments, "failed") for tool, arguments in AT_STAKE]
    python(FAILING_AGENT, folder, calls, server.url)
    spans = []
    for tool, arguments, error in calls:
        spans.append(tool_span(tool, arguments, error=error, agent="stock-errors"))
        spans[-1].events.add(name="exception", attributes=key_values({"exception.message": error}))
    server.send(*spans)
    host = FakeHost(folder, server.url)
    hooked = [*FAILURES[: len(CALLS) + 1], *calls[-len(AT_STAKE) - 1 :]]
    for tool, arguments, error in hooked:
        event = host.event("PostToolUseFailure", tool, arguments, secrets.token_hex(8), error=error)
        host.hook(event, "--agent", "hook-errors")
    eventually(lambda: server.summary(agent="hook-errors")["calls"] == len(hooked))


ENTRANCES = {
    name.removeprefix("through_"): send for name, send in globals().items() if "through_" in name
}


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    """What each place holds, once everything has gone in."""
    folder = tmp_path_factory.mktemp("leaks")
    with Receiver() as pager, pytest.MonkeyPatch.context() as patch:
        for name in ("TIERWATCH_SPOOL_DIR", "XDG_STATE_HOME"):
            patch.setenv(name, str(folder / "state"))
        receiver = {"kind": "webhook", "url": "env:PAGER", "secret": "env:PAGER"}
        policy = json.dumps({"alerting": {"receivers": {"pager": receiver}}})
        server = Server(folder, policy, environment={"PAGER": pager.url}, embedded=True).start()
        try:
            for name, send in ENTRANCES.items():
                send(server, tmp_path_factory.mktemp(name))
                eventually(lambda name=name: server.summary(agent=name)["calls"])
            server.wait_for_rules()
            pager.wait_for("protobuf")
            review = f"/api/v1/reviews/{datetime.now(UTC):%Y-%m}/export"
            found = {
                f"review as {form}": server.client().request("GET", review, params={"format": form})
                for form in ("html", "md", "json", "csv")
            }
            # The dashboard's CSV files are made of these.
            for name in ("calls", "alerts", "approvals", "tools", "trail"):
                found[f"list of {name}"] = json.dumps(server.listed(f"/api/v1/{name}"))
        finally:
            server.stop()
    found["notifications"] = b"".join(request.body for request in pager.requests)
    found["server log"] = server.log_file.read_text()
    found["spools and state"] = files_under(folder / "state")
    with opened(server.data) as database:
        for table in database.tables():
            rows = database.table(f"SELECT * FROM {table}")
            found |= {f"{table}.{name}": str(rows[name].to_pylist()) for name in rows.column_names}
    return found


def test_the_search_finds_every_kind_before_redaction():
    assert set(leaks(stock_spans("a").SerializeToString())) == set(KINDS.values())
    assert len(SAMPLES) >= 40


def test_no_secret_or_body_is_anywhere(places):
    assert {place: found for place, content in places.items() if (found := leaks(content))} == {}


def test_what_is_not_secret_stays_readable(places):
    for place in ("spans.arguments", "spans.error", "spans.events", "ledger.body", "list of calls"):
        assert "postgres://app:[REDACTED]@db.example/orders" in places[place]


@pytest.mark.parametrize("agent", ["errors", "stock-errors", "hook-errors"])
def test_errors_and_what_is_at_stake_stay_readable(places, agent):
    calls = [call for call in json.loads(places["list of calls"]) if call["agent"] == agent]
    stored = [(call["tool_name"], call["arguments"]) for call in calls]
    assert [call for call in AT_STAKE if call not in stored] == []
    assert "no such entry [REDACTED]" in places["spans.error"]
    assert "no room for [omitted 38 bytes" in places["spans.error"]
