"""Tokens live in the ledger, can expire, and outrank what their holders say."""

import socket
from datetime import timedelta

import pytest

from tests.collector.test_token_file import KIM, REVOKED, SAM
from tests.support.cli import tierwatch
from tests.support.in_process import InProcessServer
from tests.support.server import JUSTIFICATION, eventually, status_of
from tests.support.spans import bash_span, span, tool_span
from tests.support.store import new_database
from tierwatch.api.tokens import NewToken
from tierwatch.api.transport import ApiError
from tierwatch_collector.audit.ledger import Ledger
from tierwatch_collector.auth.token_file import TokenFile
from tierwatch_collector.auth.tokens import Tokens
from tierwatch_collector.common.errors import Unauthenticated

TOKENS = "/api/v1/tokens"


def create(server, name, role, **fields):
    return server.post(TOKENS, {"name": name, "role": role} | fields, server.token("root", "admin"))


def listed(server, path=TOKENS, **filters):
    return server.get(path, server.token("root", "admin"), **filters)["items"]


def works(server, secret):
    return status_of(server.get, "/api/v1/policy", secret) == 200


def shell(server, *words):
    return tierwatch("token", *words, "--data", server.data)


def test_an_admins_changes_are_in_the_ledger_under_their_name(start_server, tmp_path):
    server = start_server()
    made = create(server, "kim", "approver")
    assert works(server, made["token"])
    for _ in range(2):
        server.post(f"{TOKENS}/{made['id']}/revoke", token=server.token("root", "admin"))
    assert not works(server, made["token"])
    assert [token["name"] for token in listed(server)] == ["root"]

    trail = tmp_path / "trail.jsonl"
    assert tierwatch("verify", "--export", trail, "--url", server.url).status == 0
    about = [line for line in trail.read_text().splitlines() if f'"{made["id"]}"' in line]
    assert [("token.created" in line, '"root"' in line) for line in about] == [
        (True, True),
        (False, True),
    ]
    assert made["token"] not in trail.read_text() + (server.data / "tokens.jsonl").read_text()


def test_the_command_and_the_api_see_the_same_tokens_with_the_server_up_or_down(start_server):
    server = start_server()
    by_api = create(server, "kim", "viewer")["token"]
    by_shell = shell(server, "create", "sam", "--role", "viewer").out.strip()
    assert [token["name"] for token in listed(server)] == ["sam", "kim", "root"]

    server.stop()
    assert shell(server, "revoke", "kim").status == 0
    while_down = shell(server, "create", "ana", "--role", "viewer").out.strip()
    server.start()
    assert [works(server, each) for each in (by_api, by_shell, while_down)] == [False, True, True]

    # The store alone is enough, and the file is written again from it.
    create(server, "last", "viewer")
    (server.data / "tokens.jsonl").unlink()
    assert [works(server, each) for each in (by_api, by_shell, while_down)] == [False, True, True]
    eventually(lambda: len(shell(server, "list", "--json").lines) == 4)


def test_the_first_releases_tokens_move_into_the_store(tmp_path):
    with InProcessServer(tmp_path) as server:
        server.stop()
        (server.data / "tokens.jsonl").write_text(f"{KIM}\n{SAM}\n{REVOKED}\n")
        server.start()
        create(server, "last", "viewer")
        # An old copy of the file, from before the revocation, brings nothing back.
        (server.data / "tokens.jsonl").write_text(f"{KIM}\n")
        assert (works(server, "tw_kim"), works(server, "tw_sam")) == (False, True)


def test_another_process_needs_no_file_and_hears_of_a_revocation(tmp_path):
    with new_database() as database:
        control = Tokens(TokenFile(tmp_path / "control"), Ledger(database))
        made = control.create(NewToken(name="bot", role="agent"), "root")
        ingest = Tokens(TokenFile(tmp_path / "ingest"), Ledger(database))
        assert ingest.authenticate(made.token).name == "bot"
        control.file.revoke("bot")
        control.synchronise()
        ingest.reload()
        with pytest.raises(Unauthenticated):
            ingest.authenticate(made.token)


def test_a_token_expires_and_a_quiet_machine_shows(start_server):
    server = start_server()
    options = "--role", "agent", "--agent", "codex", "--user", "kim", "--expires", "90d"
    secret = shell(server, "create", "laptop", *options).out.strip()
    assert listed(server)[-1]["last_used_at"] is None
    server.send(bash_span("git status"), token=secret)
    (machine,) = listed(server, f"{TOKENS}/machines")
    seen = machine["name"], machine["agent"], machine["user"], machine["stopped"]
    assert seen == (socket.gethostname(), "codex", "kim", False)

    server.stop()
    server.start()
    server.advance(timedelta(days=5))
    assert [machine["stopped"] for machine in listed(server, f"{TOKENS}/machines")] == [True]
    assert listed(server)[-1]["last_used_at"] == machine["last_seen_at"]

    server.advance(timedelta(days=86))
    with pytest.raises(ApiError, match=r"the token expired on .*: ask an admin"):
        server.send(bash_span("git status"), token=secret)
    assert listed(server)[-1]["expired"]


def test_what_a_token_says_outranks_spans_the_gate_and_requests(server, agent, run):
    bound = {"agent": agent, "user": "kim", "environment": "production"}
    secret = create(server, f"laptop-{agent}", "agent", **bound)["token"]
    claims = {"user.id": "sam", "deployment.environment.name": "dev"}
    server.send(bash_span("git status", agent="other", run=run, more=claims), token=secret)
    asked = {"agent": agent, "agent_run_id": run, "user": "sam", "environment": "dev"}
    call = {"tool_name": "bash", "arguments": {"command": "npm publish"}}
    ids = {"trace_id": "a" * 32, "span_id": "b" * 16}
    held = server.post("/api/v1/gate/check", ids | call | asked, secret)["approval_id"]
    filed = server.post(
        "/api/v1/approvals",
        JUSTIFICATION | asked | {"requested_tool": "bash", "arguments": {"command": "fly deploy"}},
        secret,
    )

    records = [*server.calls(agent=agent), server.get(f"/api/v1/approvals/{held}"), filed]
    assert [{name: record[name] for name in bound} for record in records] == [bound] * 4
    assert status_of(server.approve, held, "kim") == 403
    assert bound.items() <= server.get("/api/v1/policy", secret).items()


def test_a_persons_token_reads_nothing_of_another_who_runs_the_same_agent(server, agent, run):
    kim, lee = (create(server, agent, "agent", user=user)["token"] for user in ("kim", "lee"))
    test_span = span({})
    server.send(tool_span("kims_tool", run=f"{run}-kim"), test_span, token=kim)
    server.send(tool_span("lees_tool", run=run), token=lee)
    call = {"agent": agent, "tool_name": "bash", "arguments": {"command": "npm publish"}}
    lees_call = call | {"trace_id": "c" * 32, "span_id": "d" * 16, "agent_run_id": run}
    held = server.post("/api/v1/gate/check", lees_call, lee)["approval_id"]

    path = f"/api/v1/approvals/{held}"
    assert [status_of(server.get, path, token) for token in (kim, lee)] == [404, 200]
    [spot] = server.get("/api/v1/doctor/blind-spots", kim)["items"]
    assert spot["tools"] == ["kims_tool"]
    assert server.get(f"/api/v1/doctor/traces/{test_span.trace_id.hex()}", kim)["stored"]

    server.approve(held)
    citing = lees_call | {"span_id": "e" * 16, "agent_run_id": "other", "approval_id": held}
    stranger = server.token(f"{agent}-other", "agent")
    for token, whose in ((kim, "user"), (stranger, "agent")):
        reason = server.post("/api/v1/gate/check", citing, token)["reason"]
        assert reason.endswith(f"the approval is for another {whose}.")


def test_one_command_revokes_the_tokens_of_a_person_who_leaves(server, agent):
    leaver = f"{agent}@example.com"
    holders = (agent, leaver), (f"{leaver}/laptop", leaver), (agent, "lee@example.com")
    secrets = [create(server, name, "agent", user=user)["token"] for name, user in holders]
    assert shell(server, "revoke", "--user", leaver.upper()).status == 0
    assert [works(server, secret) for secret in secrets] == [False, False, True]
    assert "no token is bound" in shell(server, "revoke", "--user", leaver).err


@pytest.mark.parametrize(
    "fault",
    [
        {"name": " kim"},
        {"role": "root"},
        {"agent": "bot"},
        {"expires": "90d"},
        {"expires_at": "2001-01-01T00:00:00Z"},
        {"expires_at": "2199-01-01T00:00:00"},
    ],
)
def test_a_token_that_is_not_what_was_meant_is_not_made(server, fault):
    request = {"name": "kim", "role": "viewer"} | fault
    assert status_of(server.post, TOKENS, request, server.token("root", "admin")) == 422


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--expires", "soon"], "is not a duration"), (["--agent", "bot"], "the role agent")],
)
def test_the_command_names_what_is_wrong(tmp_path, options, cause):
    refused = tierwatch("token", "create", "kim", "--role", "viewer", *options, "--data", tmp_path)
    assert (refused.status, cause in refused.err, refused.out) == (2, True, "")


def test_a_token_named_like_the_start_of_the_users_address_cannot_approve(server, agent, run):
    call = "bash", {"command": "npm publish"}
    request = server.request_approval(agent, run, *call, user="Kim@example.com")
    assert status_of(server.approve, request, "kim") == 403
    assert server.approve(request, "kim@example.org")["state"] == "approved"
