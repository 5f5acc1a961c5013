"""Whoever runs a server reads it with no extra step, and nobody else does."""

import os
import stat
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from tests.support.cli import tierwatch
from tests.support.server import status_of
from tests.support.spans import bash_span
from tierwatch.api.client import Client
from tierwatch.api.owner import owned_server, owner_tokens_folder
from tierwatch.api.transport import Transport
from tierwatch_cli.commands.serve import print_addresses
from tierwatch_cli.server.ownership import owner_token
from tierwatch_cli.server.settings import ServerSettings


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_owner_reads_from_any_folder(server, agent, host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.send(bash_span("git status", agent=agent))
    url = f"http://{host}:{server.port}/"
    assert len(tierwatch("calls", "--agent", agent, "--json", "--url", url).lines) == 1
    assert len(Client(Transport(url)).calls(agent=agent).items) == 1


def test_another_user_reports_but_does_not_read(server, agent, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    server.send(bash_span("git status", agent=agent))
    refused = tierwatch("calls", "--url", server.url)
    assert (refused.status, refused.out) == (1, "")
    assert "tierwatch token create" in refused.err
    assert "not checked" in tierwatch("doctor", "--url", server.url).out
    assert tierwatch("dashboard", "--url", server.url).status == 1
    assert len(server.calls(agent=agent)) == 1


def test_the_owner_cannot_approve_and_a_wrong_token_is_not_replaced(server, agent, run):
    request = server.request_approval(agent, run, "bash", {"command": "npm publish"})
    assert tierwatch("approvals", "approve", request, "--url", server.url).status == 1
    assert server.stranger().json("GET", f"/api/v1/approvals/{request}")["state"] == "pending"
    assert status_of(server.get, "/api/v1/calls", "tw_wrong") == 401


def test_a_server_that_requires_named_tokens_has_no_owners(guarded):
    assert (guarded.owner_token, owned_server(guarded.url)) == (None, None)


def test_the_token_is_private_and_does_not_go_to_whoever_takes_the_port(start_process):
    server, sent = start_process(), []
    (published,) = owner_tokens_folder().glob(f"*-{server.port}.token")
    for path in (published, server.data / "owner.token"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    server.kill()

    class Successor(BaseHTTPRequestHandler):
        def do_GET(self):
            sent.append(self.headers["Authorization"])
            self.send_error(401)

    with HTTPServer(("127.0.0.1", server.port), Successor) as successor:
        Thread(target=successor.serve_forever).start()
        tierwatch("calls", "--url", server.url)
        successor.shutdown()
    assert sent == [None]


def test_an_emptied_token_file_gets_a_new_token(tmp_path):
    first = owner_token(ServerSettings(tmp_path))
    assert owner_token(ServerSettings(tmp_path)) == first
    (tmp_path / "owner.token").write_text("")
    assert owner_token(ServerSettings(tmp_path)) not in ("", first)


@pytest.mark.parametrize("is_journal", [False, True])
def test_the_link_is_printed_only_where_others_cannot_read(tmp_path, monkeypatch, is_journal):
    log = tmp_path / "log"
    with log.open("w") as output, monkeypatch.context() as patch:
        log.chmod(0o644)
        found = os.fstat(output.fileno())
        patch.setenv("JOURNAL_STREAM", f"{found.st_dev}:{found.st_ino if is_journal else 0}")
        patch.setattr(sys, "stdout", output)
        print_addresses(ServerSettings(tmp_path))
    assert (owner_token(ServerSettings(tmp_path)) in log.read_text()) != is_journal
    assert stat.S_IMODE(log.stat().st_mode) == 0o600
