"""Damage to the file of tokens revives none, takes down no other, and shows."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cli import tierwatch
from tests.support.server import eventually, status_of
from tierwatch.api.tokens import NewToken
from tierwatch_collector.auth.token_file import TokenFile, hash_and_id


def created(name, token):
    digest = hashlib.sha256(token.encode()).hexdigest()
    return json.dumps({"name": name, "role": "admin", "sha256": digest, "time": "2026-01-01"})


# Release 0.1.0 wrote these lines, and left a revoked token's hash in the file.
KIM, SAM = created("kim", "tw_kim"), created("sam", "tw_sam")
REVOKED = json.dumps({"name": "kim", "revoked": True, "time": "2026-01-02"})


def opened(folder, content):
    (folder / "tokens.jsonl").write_bytes(content.encode() if isinstance(content, str) else content)
    return TokenFile(folder)


def names(file):
    return [token.name for token in file.read().unrevoked()]


def holder_of(file, secret):
    sha256, _ = hash_and_id(secret)
    return next((token.name for token in file.read().unrevoked() if token.sha256 == sha256), None)


def viewer(name):
    return NewToken(name=name, role="viewer")


@pytest.mark.parametrize(
    ("content", "is_damaged"),
    [
        (f"{KIM}\n{SAM}\n{REVOKED}", False),
        (f"{KIM}\n{REVOKED}\n{SAM}", False),
        (f"{KIM}\n{SAM}{REVOKED}\n", False),
        (f"\ufeff{SAM}\r\n\r\n{KIM}\r\n{REVOKED}\r\n", False),
        (f"{KIM}\n{SAM}\n{REVOKED}\n{KIM}\n", False),
        (f"{KIM}\n{SAM}\n{REVOKED[:20]}", True),
        (f"{KIM}\n{SAM}\n{SAM[:40]}{REVOKED}\n", True),
        (f"{KIM}\n{SAM}\n{REVOKED.replace('revoked', 'revokee')}\n", True),
        (f"{KIM}\n{SAM}\n{REVOKED}\n\0\0\0\n[]\n7\n", True),
        (f"{KIM.replace('admin', 'root')}\n{SAM}\n", True),
    ],
)
def test_an_odd_file_keeps_its_meaning_and_can_be_added_to(tmp_path, content, is_damaged):
    tokens = opened(tmp_path, content)
    assert (names(tokens), bool(tokens.damage())) == (["sam"], is_damaged)
    assert holder_of(tokens, tokens.create(viewer("ana"))) == "ana"
    assert names(tokens) == ["sam", "ana"]


@pytest.mark.parametrize("by_this_release", [True, False])
def test_no_cut_or_flipped_bit_revives_a_token_or_costs_another(tmp_path, by_this_release):
    if by_this_release:
        opened(tmp_path, f"{SAM}\n{KIM}\n").revoke("kim")
    else:
        opened(tmp_path, f"{SAM}\n{KIM}\n{REVOKED}\n").add([])
    whole = (tmp_path / "tokens.jsonl").read_bytes()
    for at in range(len(SAM) + 1, len(whole)):
        flipped = (whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :] for bit in (1, 32, 128))
        for content in (whole[:at], *flipped):
            tokens = opened(tmp_path, content)
            assert holder_of(tokens, "tw_kim") is None, content
            assert holder_of(tokens, "tw_sam") == "sam", content


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    def create_two_and_revoke_one(number):
        tokens = TokenFile(tmp_path)
        tokens.create(viewer(f"leaver-{number}"))
        tokens.create(viewer(f"stayer-{number}"))
        tokens.revoke(f"leaver-{number}")

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(create_two_and_revoke_one, range(16)))
    assert set(names(TokenFile(tmp_path))) == {f"stayer-{n}" for n in range(16)}


def test_a_torn_line_costs_no_token_and_shows(start_server):
    server = start_server()
    token, path = server.token("kim", "viewer"), server.data / "tokens.jsonl"
    path.write_text(path.read_text() + SAM[:40])
    later = server.token("ana", "viewer")
    assert [server.get("/api/v1/status", t)["token_name"] for t in (token, later)] == ["kim", "ana"]

    said = "line 2 of tokens.jsonl is damaged"
    eventually(lambda: said in server.log_file.read_text())
    listing = tierwatch("token", "list", "--data", server.data)
    assert (listing.status, listing.err.count(said), "ana" in listing.out) == (1, 1, True)
    assert said in tierwatch("doctor", "--url", server.url).out

    path.unlink()
    path.mkdir()
    assert status_of(server.get, "/api/v1/status", token) == 503
    assert "tokens.jsonl cannot be read" in tierwatch("doctor", "--url", server.url).out
