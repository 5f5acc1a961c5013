"""Whoever may decide reads all that will be sent, and it is kept only while the request waits."""

import json
import os
import secrets
import stat
from pathlib import Path
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.cli import tierwatch
from tests.support.receiver import Receiver
from tests.support.server import Server, eventually
from tierwatch.api.transport import ApiError
from tierwatch_collector.approvals.whole_arguments import MAX_BYTES, MAX_DEPTH

pytestmark = pytest.mark.slow

POLICY = """
redaction: {mask_personal_data: true}
alerting:
  receivers:
    chat: {kind: webhook, url: "env:CHAT_URL", secret: "env:CHAT_KEY"}
  routes: [{to: chat, approvals: true}]
"""
PASSWORD = "hunter" + "2-not-real"


@pytest.fixture(scope="module")
def chat():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def office(tmp_path_factory, chat):
    environment = {"CHAT_URL": chat.url, "CHAT_KEY": "k" * 32}
    folder = tmp_path_factory.mktemp("office")
    running = Server(folder, policy=POLICY, environment=environment, embedded=True).start()
    yield running
    running.kill()


@pytest.fixture
def ask(office, agent, run):
    def ask(arguments, tool="send_email", **fields):
        ids = {"trace_id": secrets.token_hex(16), "span_id": secrets.token_hex(8)}
        call = {"agent": agent, "agent_run_id": run, "tool_name": tool, "arguments": arguments}
        return office.post("/api/v1/gate/check", ids | call | {"declared_tier": "T4"} | fields)

    return ask


@pytest.fixture
def word():
    return f"word{secrets.token_hex(6)}"


def mail(word, lines=1):
    return {"to": f"{word}@mail.example", "body": "Dear Kim,\n" * lines + f"Yours, {word}"}


def read(server, approval_id, role="approver"):
    return server.get(f"/api/v1/approvals/{approval_id}", server.token(role, role))


def files_with(server, word):
    def holds(path):
        try:
            return word.encode() in path.read_bytes()
        except FileNotFoundError:
            # The store deletes files as it merges them.
            return False

    # Unlike `Path.glob`, `os.walk` passes over a folder that vanishes.
    paths = (Path(folder, name) for folder, _, names in os.walk(server.folder) for name in names)
    return list(filter(holds, paths))


def reject(server, approval_id):
    token = server.token("approver", "approver")
    server.post(f"/api/v1/approvals/{approval_id}/reject", {"reason": "no"}, token)


@pytest.mark.parametrize("filed_by", ["gate", "api"])
def test_only_those_who_may_decide_read_it_all(office, ask, agent, run, word, filed_by):
    sent = mail(word, lines=20_000) | {"password": PASSWORD}
    if filed_by == "gate":
        approval_id = ask(sent)["approval_id"]
    else:
        approval_id = office.request_approval(agent, run, "send_email", sent)

    for role in ("approver", "admin"):
        (listed,) = office.listed("/api/v1/approvals", token=office.token(role, role), agent=agent)
        whole = sent | {"password": "[REDACTED]"}
        assert listed["arguments"] == read(office, approval_id, role)["arguments"] == whole

    path, approver = f"/api/v1/approvals/{approval_id}", office.token("approver", "approver")
    for answer in (
        read(office, approval_id, "viewer"),
        office.get(path, office.token(agent, "agent")),
        office.get(path),
        office.stranger().json("GET", path),
        office.get("/api/v1/approvals", agent=agent),
        office.get("/api/v1/approvals", office.token("viewer", "viewer"), agent=agent),
        office.get("/api/v1/approvals", approver, agent=agent, redacted="true"),
    ):
        assert "[omitted" in json.dumps(answer) and word not in json.dumps(answer)


def test_it_is_in_one_private_file_and_in_no_table_backup_or_notification(
    office, ask, chat, word, tmp_path
):
    approval_id = ask(mail(word) | {"password": PASSWORD})["approval_id"]
    (told,) = chat.wait_for(approval_id)
    assert word.encode() not in told.body
    assert "A yes covers: one call" in told.json["text"]
    (file,) = files_with(office, word)
    assert file == office.data / "waiting" / approval_id
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    assert PASSWORD not in file.read_text()

    assert tierwatch("backup", tmp_path / "b.zip", "--data", office.data).err == ""
    with ZipFile(tmp_path / "b.zip") as backup:
        saved = {name: backup.read(name) for name in backup.namelist()}
    for name in filter(lambda name: name.endswith(".parquet"), saved):
        saved[name] = pq.read_table(pa.BufferReader(saved[name])).to_pylist()
    assert approval_id in str(saved["ledger.parquet"]) and word not in str(saved)


@pytest.mark.parametrize("end", ["approved", "rejected", "expired"])
def test_it_is_deleted_when_the_wait_ends(office, agent, run, word, end):
    expiry = "0.5s" if end == "expired" else "10m"
    approval_id = office.request_approval(agent, run, "send_email", mail(word), expiry=expiry)
    if end == "approved":
        assert word not in json.dumps(office.approve(approval_id))
    elif end == "rejected":
        reject(office, approval_id)
    else:
        eventually(lambda: not (office.data / "waiting" / approval_id).exists())
    assert files_with(office, word) == []
    ended = read(office, approval_id)
    assert ended["state"] == end and word not in json.dumps(ended)


def test_a_restart_keeps_what_waits_deletes_what_expired_and_voids_what_is_gone(
    office, ask, agent, run, word
):
    kept, lost = (ask(mail(name))["approval_id"] for name in ("kept", "lost"))
    plain = ask({"command": "wrangler deploy"}, "bash")["approval_id"]
    office.request_approval(agent, run, "send_email", mail(word), expiry="0.5s")
    office.kill()
    (office.data / "waiting" / lost).unlink()
    office.start()

    assert files_with(office, word) == []
    assert read(office, kept)["arguments"] == mail("kept")
    assert read(office, plain)["state"] == "pending"
    voided = read(office, lost, "viewer")
    assert voided["state"] == "expired" and "no longer has" in voided["voided_because"]
    again = ask(mail("lost"))["approval_id"]
    assert again != lost and read(office, again)["arguments"] == mail("lost")


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_text("{")])
def test_nobody_approves_blind(office, ask, word, damage):
    approval_id = ask(mail(word))["approval_id"]
    damage(office.data / "waiting" / approval_id)
    with pytest.raises(ApiError, match="no longer has the call's whole arguments"):
        office.approve(approval_id)
    assert not (office.data / "waiting" / approval_id).exists()
    assert "Try again without its id" in ask(mail(word), approval_id=approval_id)["reason"]
    assert ask(mail(word))["approval_id"] not in ("", approval_id)


def nested(depth):
    return "deepest" if depth == 0 else {"body": nested(depth - 1)}


@pytest.mark.parametrize(
    ("most", "too_much", "cause"),
    [
        ({"body": "x" * (MAX_BYTES - 11)}, {"body": "x" * MAX_BYTES}, "at most 1,048,576"),
        (nested(MAX_DEPTH), nested(MAX_DEPTH + 1), "more than 32 deep"),
    ],
    ids=["long", "deep"],
)
def test_what_cannot_be_shown_whole_is_refused(office, ask, agent, run, most, too_much, cause):
    assert read(office, ask(most)["approval_id"])["arguments"] == most
    answer = ask(too_much)
    assert (answer["decision"], answer["retryable"], answer["approval_id"]) == ("deny", False, "")
    assert cause in answer["reason"]
    with pytest.raises(ApiError, match=cause):
        office.request_approval(agent, run, "send_email", too_much)


def test_a_list_of_long_requests_comes_in_several_pages(office, agent, run):
    filed = [
        office.request_approval(agent, run, "send_email", {"body": f"{n} " * 500_000})
        for n in range(10)
    ]
    wanted = {"token": office.token("approver", "approver"), "agent": agent}
    assert office.get("/api/v1/approvals", **wanted)["next_cursor"] == filed[0]
    assert [a["approval_id"] for a in office.listed("/api/v1/approvals", **wanted)] == filed[::-1]


def test_the_commands_print_it_all_with_nothing_hidden(office, agent, run):
    sent = {"to": ["kim@mail.example"], "body": "Dear Kim,\nto: \u202elee\x1b[2J"}
    where = {"environment": "staging", "repository": "acme/site"}
    approval_id = office.request_approval(agent, run, "send_email", sent, **where)
    options = ["--url", office.url, "--token", office.token("approver", "approver")]
    for command in ("show", "approve"):
        out = tierwatch("approvals", command, approval_id, *options).out
        assert "exactly these arguments, in the environment staging" in out
        assert out.splitlines()[-4:] == [
            '  to: ["kim@mail.example"]',
            "  body:",
            "    | Dear Kim,",
            "    | to: \\u202elee\\x1b[2J",
        ]


def test_a_refused_self_approval_names_the_setting_only_where_it_would_help(office, agent, run):
    request = (agent, run, "bash", {"command": "wrangler deploy"})
    for_kim = office.request_approval(*request, user="kim@mail.example")
    with pytest.raises(ApiError, match=r"work alone, set `tool_policy\.user_may_approve: true`"):
        office.approve(for_kim, by="kim@mail.example")
    with pytest.raises(ApiError, match="may not approve") as refusal:
        office.approve(for_kim, by=agent)
    assert "user_may_approve" not in refusal.value.message

    path, relay = f"/api/v1/approvals/{for_kim}/approve", office.token("admin", "admin")
    with pytest.raises(ApiError, match="may not approve"):
        office.post(path, {"decided_by": "Kim@mail.example"}, relay)
    assert office.post(path, {"decided_by": "lee@mail.example"}, relay)["state"] == "approved"


def test_after_a_rejected_commit_another_commit_files_a_new_request(office, ask):
    def commit(message):
        return ask(
            {"command": f"git commit -m {message}"},
            "bash",
            repository="acme/site",
            declared_tier=None,
        )

    first = commit("one")
    assert (first["risk_tier"], first["decision"]) == ("T3", "needs_approval")
    reject(office, first["approval_id"])
    second = commit("two")
    assert second["decision"] == "needs_approval" and second["approval_id"] != first["approval_id"]
    office.approve(second["approval_id"])
    assert [commit(message)["decision"] for message in ("two", "one")] == ["allow", "deny"]
