"""The library and the hook share one copy of the server's policy, and an outage lifts no limit."""

import json
import os

import pytest

import tierwatch
from tests.support.hosts import FakeHost
from tierwatch.api.policy_cache import PolicyCache
from tierwatch.api.transport import Transport
from tierwatch.digests import digest
from tierwatch.export.folders import spool_root
from tierwatch.library.runtime import current_runtime
from tierwatch.policy import snapshot
from tierwatch.policy.model import Policy

RULES = {"rules": [{"command": "make clean", "tier": "T5"}], "agents": {"ci": {"max_tier": "T0"}}}
POLICY = Policy.model_validate(RULES).model_dump(mode="json", by_alias=True)


def serve(fake, policy=POLICY):
    body = json.dumps({"version": digest(policy), "policy": policy, "agent": "ci"}).encode()
    fake.intercept = lambda path, _: (200, {}, body) if path.endswith("policy") else None


def cut_off(fake):
    fake.intercept = lambda *_: (503, {}, b"")


@pytest.fixture
def file(fake):
    root = spool_root(fake.url, "")
    root.mkdir(parents=True)
    return root / "policy.json"


@pytest.fixture
def entrances(fake, tmp_path):
    """Each gives the reason why a command is refused, or nothing."""
    host = FakeHost(tmp_path, fake.url)

    def library(command):
        tierwatch.configure(mode="enforce", workspace=host.project)
        try:
            with tierwatch.call("bash", {"command": command}):
                return ""
        except tierwatch.Denied as refusal:
            return refusal.reason
        finally:
            current_runtime().policy_watch.stop()

    def hook(command):
        done = host.before("Bash", command)
        return done.stderr if done.returncode else ""

    return {"library": library, "hook": hook}


def assert_limits_hold(entrances):
    for refusal in entrances.values():
        assert refusal("ls") == ""
        assert "forbidden" in refusal("make clean")
        assert "T0" in refusal("touch notes.txt")  # This is the limit of the token's agent.


@pytest.mark.parametrize("writer", ["library", "hook"])
def test_what_one_entrance_saw_holds_for_both(fake, entrances, writer):
    serve(fake)
    assert entrances[writer]("ls") == ""
    cut_off(fake)
    assert_limits_hold(entrances)


@pytest.mark.parametrize("writer", ["library", "hook"])
def test_a_copy_in_the_first_releases_format_holds(fake, entrances, file, writer):
    if writer == "library":
        file.write_text(json.dumps({"policy": POLICY, "agent": "ci"}))
    else:
        file.write_text(json.dumps(POLICY))
        (notes := file.parent.with_suffix(".hook")).mkdir()
        (notes / digest(["agent"])).write_text('"ci"')
    cut_off(fake)
    assert_limits_hold(entrances)


@pytest.mark.parametrize("content", ["", "{}", '{"policy": {"from_the_future": 1}, "agent": ""}'])
def test_an_unreadable_copy_allows_nothing_until_the_server_answers(fake, entrances, file, content):
    file.write_text(content)
    cut_off(fake)
    for refusal in entrances.values():
        reason = refusal("ls")
        assert "needs the gate" in reason
    assert "cannot read" in reason
    serve(fake)
    assert entrances["library"]("ls") == ""
    cut_off(fake)
    assert entrances["hook"]("ls") == ""


def test_no_flipped_bit_gives_another_policy_or_agent(fake, file):
    serve(fake, RULES)
    cache = PolicyCache(Transport(fake.url), file.parent)
    served, data = cache.fetch(10), file.read_bytes()
    assert cache.recall() == served._replace(version="")
    for at in range(len(data)):
        file.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        assert cache.recall().text == ""


def test_a_policy_that_could_not_be_stored_does_not_leave_the_older_one(fake, file, monkeypatch):
    def full(_):
        raise OSError("the disk is full")

    cache = PolicyCache(Transport(fake.url), file.parent)
    cache.fetch(10)
    serve(fake)
    monkeypatch.setattr(os, "fsync", full)
    assert "make clean" in cache.fetch(10).text
    assert cache.recall().text == ""


def test_a_damaged_snapshot_is_not_used(tmp_path):
    snapshot.save(Policy.model_validate(RULES), path := tmp_path / "snapshot")
    assert snapshot.load(path) is not None
    path.write_text(path.read_text().replace('"T5"', '"T1"'))
    assert snapshot.load(path) is None
