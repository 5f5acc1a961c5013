"""What each release stored still opens, says the same and verifies."""

import json
import tarfile

import pytest

from tests.stored_data.make import FOLDER, POLICY, facts
from tests.support.cli import tierwatch
from tests.support.damage import data_files, truncate
from tests.support.months import COMMIT, DEPLOY
from tests.support.server import Server, status_of
from tests.support.spans import bash_span
from tests.support.store import opened

pytestmark = pytest.mark.usefixtures("own_store")

RELEASES = sorted(path.parent.name for path in FOLDER.glob("*/backup.zip"))
CALL_FACTS = ("span_id", "risk_tier", "approval_verdict", "outcome")


@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_data_opens_and_verifies(release, tmp_path):
    saved, server = FOLDER / release, Server(tmp_path, policy=POLICY)
    checkpoint = ["--checkpoint", saved / "checkpoint.json"]
    assert tierwatch("verify", "--file", saved / "trail.jsonl", *checkpoint).err == ""
    assert tierwatch("restore", saved / "backup.zip", "--data", server.data).err == ""
    server.start()
    try:
        assert facts(server) == json.loads((saved / "facts.json").read_text())
        server.send(bash_span("npm publish"))
        assert tierwatch("verify", "--url", server.url, *checkpoint).err == ""
    finally:
        server.stop()


def unpacked(release, folder):
    with tarfile.open(FOLDER / release / "folder.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return Server(folder, policy=POLICY, embedded=True)


@pytest.mark.parametrize("calls_lost", [False, True])
@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.slow
def test_a_releases_data_folder_opens_whole_and_verifies(release, calls_lost, tmp_path):
    known = json.loads((FOLDER / release / "folder.json").read_text())
    verify = ["verify", "--checkpoint", FOLDER / release / "folder-checkpoint.json"]
    server = unpacked(release, tmp_path)
    if calls_lost:
        with opened(server.data) as database:
            files = data_files(database, "call_revisions", "usage_revisions")
        truncate(files)
        assert tierwatch("rebuild", "--data", server.data).err == ""
    server.start()
    try:
        assert server.get("/api/v1/health")["problems"] == []
        (noted,) = server.calls(agent="noted-bot")
        assert (noted["risk_tier"], noted["outcome"]) == ("T5", "blocked")
        expected = known["facts"]
        expected["calls"].append([noted[key] for key in CALL_FACTS])
        expected["summary"]["calls"] += 1
        expected["summary"]["by_tier"]["T5"] += 1
        assert facts(server) == expected
        assert [each["id"] for each in server.listed("/api/v1/silences")] == known["silences"]
        assert status_of(server.get, "/api/v1/calls", known["tokens"]["valid"]) == 200
        assert status_of(server.get, "/api/v1/calls", known["tokens"]["revoked"]) == 401

        for command in (COMMIT, DEPLOY):
            server.send(bash_span(command, agent="release-bot", run="waiting"))
        assert {
            call["risk_tier"]: (call["approval_id"], call["approval_verdict"])
            for call in server.calls(agent_run_id="waiting")
        } == {tier: (approval, "verified") for tier, approval in known["approvals"].items()}
        assert tierwatch(*verify, "--url", server.url).err == ""

        rebuilt = tierwatch("rebuild", "--data", server.data)
        assert (rebuilt.out, rebuilt.err) == ("Restored 0 calls and 0 model uses.\n", "")
        assert tierwatch(*verify, "--url", server.url).err == ""
    finally:
        server.stop()
