import json
import threading
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import pytest

from tests.support.cli import tierwatch
from tests.support.server import Server, eventually
from tests.support.spans import bash_span, model_span, tool_span
from tests.support.store import contents, opened

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_store")]


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A server, now stopped, that was backed up and verified while calls came in and changed."""
    server = Server(tmp_path_factory.mktemp("busy"), embedded=True).start()
    done, acknowledged = threading.Event(), []

    def load():
        while not done.is_set():
            vague = tool_span("bash")
            server.send(vague, bash_span("npm publish"), model_span(5))
            server.summary()
            server.send(bash_span("git status", parent=vague))
            acknowledged.append(vague.span_id.hex())

    try:
        server.token("kim", "approver")
        with ThreadPoolExecutor() as pool:
            loading = pool.submit(load)
            try:
                eventually(lambda: acknowledged)
                checkpoint = ["--save-checkpoint", server.folder / "checkpoint.json"]
                assert tierwatch("verify", "--url", server.url, *checkpoint).err == ""
                server.acknowledged = set(acknowledged)
                saved = tierwatch("backup", server.folder / "live.zip", "--data", server.data)
                assert saved.err == ""
            finally:
                done.set()
            loading.result()
    finally:
        server.stop()
    return server


def test_a_backup_taken_under_load_restores_with_its_tokens_and_verifies(busy, tmp_path):
    restored = Server(tmp_path, embedded=True)
    assert tierwatch("restore", busy.folder / "live.zip", "--data", restored.data).err == ""
    for private in (busy.folder / "live.zip", restored.data, *restored.data.iterdir()):
        assert private.stat().st_mode & 0o077 == 0
    assert list(busy.data.glob("backup-*")) == []
    restored.start()
    try:
        assert busy.acknowledged <= {call["span_id"] for call in restored.calls(risk_tier="T0")}
        assert restored.get("/api/v1/status", busy.token("kim", "approver"))["token_name"] == "kim"
        checkpoint = ["--checkpoint", busy.folder / "checkpoint.json"]
        assert tierwatch("verify", "--url", restored.url, *checkpoint).err == ""
    finally:
        restored.stop()


def test_a_stopped_store_comes_back_row_for_row(busy, tmp_path):
    assert tierwatch("backup", tmp_path / "b.zip", "--data", busy.data).err == ""
    assert tierwatch("restore", tmp_path / "b.zip", "--data", tmp_path / "new").err == ""
    with opened(busy.data) as database:
        original = contents(database)
    with opened(tmp_path / "new") as database:
        assert contents(database) == original


def test_nothing_is_overwritten(busy):
    for command in ("backup", "restore"):
        refused = tierwatch(command, busy.folder / "live.zip", "--data", busy.data)
        assert refused.status == 1
        assert "already" in refused.err


def test_a_folder_with_no_store_is_not_backed_up(tmp_path):
    assert tierwatch("backup", tmp_path / "b.zip", "--data", tmp_path / "none").status == 2
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "damage", [lambda zip: zip[:-100], lambda zip: zip.replace(b"PAR1", b"PAR2")]
)
def test_a_damaged_backup_leaves_no_store(busy, tmp_path, damage):
    (tmp_path / "b.zip").write_bytes(damage((busy.folder / "live.zip").read_bytes()))
    refused = tierwatch("restore", tmp_path / "b.zip", "--data", tmp_path / "new")
    assert (refused.status, "not a whole tierwatch backup" in refused.err) == (2, True)
    assert {path.name for path in tmp_path.glob("new/*")} <= {"server.lock"}


def test_a_backup_from_a_newer_release_is_refused(busy, tmp_path):
    with ZipFile(busy.folder / "live.zip") as real, ZipFile(tmp_path / "b.zip", "w") as later:
        manifest = json.loads(real.read("manifest.json"))
        later.writestr("manifest.json", json.dumps(manifest | {"migration": 9999}))
    refused = tierwatch("restore", tmp_path / "b.zip", "--data", tmp_path / "new")
    assert (refused.status, "upgrade tierwatch" in refused.err) == (1, True)
