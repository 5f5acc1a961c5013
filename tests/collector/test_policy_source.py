"""No accident to the policy's files lifts a limit."""

import json
import os

import pytest

from tests.stored_data.make import FOLDER
from tests.support.store import Store, empty, new_database
from tierwatch.library.settings import _policy
from tierwatch.policy import snapshot
from tierwatch.policy.loader import PolicyError, load_policy
from tierwatch.policy.model import Policy
from tierwatch.trail.format import POLICY_CHANGED
from tierwatch_collector.audit.ledger import Entry, Ledger
from tierwatch_collector.ingest import policy_source
from tierwatch_collector.ingest.policy_source import PolicySource

HEAD = "manifest: zones.json\ncatalog: [tracker.yaml]\nrules:\n- {tool: wipe, tier: T5}\n"
POLICY = HEAD + "retention_months: 120\n"
EMPTY = ["", " \n\n", "# Written by the deploy tool.\n", "---\n", "\ufeff", "null\n", "rules:\n"]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "zones.json").write_text(json.dumps({"oracle_paths": ["evals/"]}))
    (tmp_path / "tracker.yaml").write_text("server_id: tracker\ntools: {purge: {tier: T5}}\n")
    (tmp_path / "policy.yaml").write_text(POLICY)
    return tmp_path / "policy.yaml"


@pytest.fixture(scope="module")
def _database():
    with new_database() as database:
        yield database


@pytest.fixture
def database(_database):
    empty(_database)
    return _database


@pytest.fixture
def no_wait(monkeypatch):
    monkeypatch.setattr(policy_source, "UNFINISHED_WAIT_SECONDS", 0)


def refreshed(source):
    for _ in range(3):
        source.refresh()
    return source.current.policy


@pytest.mark.parametrize("text", EMPTY)
def test_nobody_reads_an_empty_file_as_the_defaults(file, text):
    cache = file.with_name("cache")
    snapshot.cached_policy(file, cache)
    file.write_text(text)
    for read in (load_policy, _policy, PolicySource, lambda f: snapshot.cached_policy(f, cache)):
        with pytest.raises(PolicyError, match=r"is empty.*write \{\}"):
            read(file)


@pytest.mark.parametrize("name", ["policy.yaml", "zones.json", "tracker.yaml"])
@pytest.mark.parametrize("accident", ["emptied", "comments", "deleted", "unreadable"])
def test_the_last_good_policy_stays_until_the_file_is_mended(file, name, accident, no_wait):
    source, harmed = PolicySource(file), file.with_name(name)
    policy, content = source.current.policy, harmed.read_bytes()
    if accident == "deleted" or (accident == "unreadable" and os.geteuid() == 0):
        harmed.unlink()
    elif accident == "unreadable":
        harmed.chmod(0)
    else:
        harmed.write_text("# Nothing yet.\n" if accident == "comments" else "")

    assert refreshed(source) == policy
    assert name in source.error

    harmed.unlink(missing_ok=True)
    harmed.write_bytes(content)
    assert (refreshed(source), source.error) == (policy, "")


def test_braces_ask_for_the_defaults(file):
    source = PolicySource(file)
    file.write_text("{}")
    assert (refreshed(source), source.error) == (Policy(), "")


def test_no_part_of_a_file_that_is_being_written_again_is_adopted(file):
    source = PolicySource(file)
    policy = source.current.policy
    for length in range(len(POLICY) + 1):
        file.write_text(POLICY[:length])
        assert refreshed(source) == policy
    assert source.error == ""


def test_a_file_cut_in_the_middle_of_a_line_is_never_adopted(file, no_wait):
    source = PolicySource(file)
    file.write_text(POLICY[:-2])
    assert refreshed(source).retention_months == 120
    assert "cut off" in source.error
    file.write_text(POLICY[:-2] + "\n")
    assert (refreshed(source).retention_months, source.error) == (12, "")


@pytest.mark.parametrize("text", [HEAD, "retention_months: 13"])
def test_a_file_that_may_be_unfinished_is_adopted_once_it_stays(file, text, monkeypatch):
    source = PolicySource(file)
    file.write_text(text)
    assert refreshed(source).retention_months == 120
    monkeypatch.setattr(policy_source, "UNFINISHED_WAIT_SECONDS", 0)
    assert refreshed(source).retention_months == 13


def test_a_restart_with_an_empty_file_keeps_the_ledgers_policy(file, database):
    before = Store(database, file).control.policies.current
    file.write_text("")
    source = PolicySource(file, database)
    assert source.current.version == before.version
    assert "write {}" in source.error
    file.write_text("{}")
    assert (refreshed(source), source.error) == (Policy(), "")


def test_a_restart_without_the_option_keeps_the_ledgers_policy(file, database):
    before = Store(database, file).control.policies.current
    source = PolicySource(None, database)
    assert source.current.version == before.version
    assert "without --policy" in source.error


def test_a_server_that_never_had_a_policy_needs_none(file, database):
    Store(database)
    assert PolicySource(None, database).error == ""


def test_a_first_start_with_an_empty_file_is_refused(file, database):
    file.write_text("")
    with pytest.raises(PolicyError):
        PolicySource(file, database)


def test_a_policy_that_the_first_release_stored_still_denies_unclassified_calls(database):
    lines = map(json.loads, (FOLDER / "0.1.0/trail.jsonl").read_text().splitlines())
    entries = (line["entry"] for line in lines if "entry" in line)
    stored = next(entry for entry in entries if entry["kind"] == POLICY_CHANGED)
    body = json.loads(stored["body"])
    Ledger(database).append(Entry(POLICY_CHANGED, stored["subject"], "server", body))
    assert PolicySource(None, database).current.policy.tool_policy.default == "deny"
