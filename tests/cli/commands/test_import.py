import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.secrets_catalog import SAMPLES
from tests.support.cli import tierwatch
from tests.support.server import free_ports


@pytest.fixture
def calls(tmp_path, agent, run):
    def write(*commands):
        listed = [{"tool": "bash", "arguments": {"command": command}} for command in commands]
        path = tmp_path / "calls.jsonl"
        path.write_text(json.dumps({"agent": agent, "run_id": run, "calls": listed}))
        return path

    return write


def test_importing_twice_changes_nothing(server, calls, agent):
    path = calls("git status", "git status", "npm publish")
    for saved in (1_790_000_000, 1_795_000_000):
        os.utime(path, (saved, saved))
        assert tierwatch("import", path, "--url", server.url).out == f"{path}: 3 spans accepted\n"
        assert [call["risk_tier"] for call in server.calls(agent=agent)] == ["T0", "T0", "T4"]
        assert server.summary(agent=agent)["calls"] == 3


def test_one_bad_file_stops_them_all(server, calls, agent, tmp_path):
    (bad := tmp_path / "bad.csv").write_text("tool,tier\nbash,T9")
    assert tierwatch("import", calls("ls"), bad, "--url", server.url).status == 2
    assert server.calls(agent=agent) == []


def test_history_needs_an_admin(server, calls, agent):
    command = ("import", calls("ls"), "--history", "--url", server.url)
    refused = tierwatch(*command)
    assert (refused.status, "--token" in refused.err) == (1, True)
    assert tierwatch(*command, "--token", server.token("archivist", "admin")).status == 0
    assert len(server.calls(agent=agent)) == 1


def test_rejected_spans_are_reported(server, tmp_path):
    spans = [{"traceId": "ab" * 16, "spanId": span_id} for span_id in ("cd" * 8, "")]
    (path := tmp_path / "otlp.json").write_text(
        json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
    )
    result = tierwatch("import", path, "--url", server.url, "--json")
    [line] = result.lines
    assert (result.status, line["accepted"], line["rejected"]) == (1, 1, 1)
    assert "span id" in line["reason"]


def test_no_secret_is_previewed_or_stored(server, calls, agent):
    path = calls(*(sample.text for sample in SAMPLES))
    preview = tierwatch("import", path, "--dry-run", "--url", server.url)
    assert (len(preview.lines), server.calls(agent=agent)) == (len(SAMPLES), [])
    assert tierwatch("import", path, "--url", server.url).status == 0
    seen = preview.out + json.dumps([server.calls(agent=agent), server.alerts(agent=agent)])
    assert [sample.kind for sample in SAMPLES if sample.secret in seen] == []


def test_an_absent_server_is_status_1(calls):
    result = tierwatch("import", calls("ls"), "--url", f"http://127.0.0.1:{free_ports(1)[0]}")
    assert result.status == 1
    assert "stopped after 0 of 1 span" in result.err


def test_a_busy_server_is_tried_again(calls):
    statuses = [503, 429, 200]

    class Busy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(statuses.pop(0))
            self.send_header("Retry-After", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Busy) as busy:
        threading.Thread(target=busy.serve_forever, daemon=True).start()
        result = tierwatch("import", calls("ls"), "--url", f"http://127.0.0.1:{busy.server_port}")
        busy.shutdown()
    assert (result.status, statuses) == (0, [])


def test_calls_are_judged_in_their_workspace_and_folder(server, agent, tmp_path):
    (path := tmp_path / "calls.csv").write_text(
        "Tool,Arguments,Workspace,CWD\n"
        "bash,touch /srv/site/a,,\n"
        "bash,touch /srv/site/b,/srv/shop,\n"
        "bash,touch ../c,/srv/shop,/srv/shop/src\n"
        "bash,touch ../d,,src\n"
        "bash,touch e,,/srv/other\n"
    )
    options, expected = ("--workspace", "/srv/site"), ["T2", "T3", "T2", "T2", "T3"]
    classified = tierwatch("classify", "--file", path, "--json", *options).lines
    assert [call["risk_tier"] for call in classified] == expected
    assert tierwatch("import", path, "--agent", agent, "--url", server.url, *options).status == 0
    assert sorted(call["risk_tier"] for call in server.calls(agent=agent)) == sorted(expected)
