import json
import random
import sys

import pytest

from tests.support.cli import tierwatch
from tests.support.transcripts import ClaudeCode, Codex, new_id


def scan(*arguments):
    done = tierwatch("scan", *arguments, "--json")
    assert done.status == 0, done.err
    return json.loads(done.out)


def tiers(found):
    return {tier: number for tier, number in found["by_tier"].items() if number}


def test_it_reads_both_hosts_where_their_variables_say(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "a"))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "b"))
    assert str(tmp_path / "b" / "sessions") in tierwatch("scan").out
    claude = ClaudeCode().call("ls").call({"file_path": "/home/kim/site/a.py"}, "Write")
    claude.call("npm publish", error="The user doesn't want to proceed with this tool use.")
    claude.save(tmp_path / "a/projects/site/1.jsonl")
    Codex().call("cat .env").save(tmp_path / "b/sessions/2027/01/rollout.jsonl")

    found = scan()
    assert (found["calls"], found["sessions"]) == (4, 2)
    assert tiers(found) == {"T0": 1, "T2": 1, "T4": 1, "T5": 1}
    assert [(f["project"], f["command"], f["outcome"]) for f in found["findings"]] == [
        ("site", "npm publish", "blocked"),
        ("site", "cat .env", "ok"),
    ]
    assert "4 tool calls in 2 sessions of Claude Code and Codex" in tierwatch("scan").out


def test_copied_lines_count_once(tmp_path):
    first = ClaudeCode().call("ls").call("ls")
    helper = ClaudeCode(first.session).call("git status")
    for line in helper.lines:
        first.add(type="progress", sessionId=first.session, data={"message": line})
    helper.call("pwd").save(tmp_path / "1/subagents/agent-a.jsonl")
    first.save(tmp_path / "1.jsonl")
    fork = ClaudeCode()
    fork.lines = [line | {"sessionId": fork.session} for line in first.lines]
    fork.call("npm publish").save(tmp_path / "2.jsonl")

    found = scan(tmp_path, tmp_path / "1.jsonl")
    assert found["calls"] == 5
    assert (found["tokens"]["input_tokens"], found["tokens"]["output_tokens"]) == (5000, 250)


def test_a_short_id_that_is_given_again_is_another_call(tmp_path):
    ClaudeCode().call("ls", call_id="t1").call("ls", call_id="t1").save(tmp_path / "1.jsonl")
    assert scan(tmp_path)["calls"] == 2


def test_a_codex_subagent_adds_only_its_own_calls_and_tokens(tmp_path):
    parent = Codex().call("ls").tokens(1).tokens(1)
    meta = {"forked_from_id": parent.session, "parent_thread_id": parent.session}
    child = Codex(meta=meta)
    for line in parent.lines:
        child.add(type=line["type"], payload=line["payload"])
    parent.save(tmp_path / "1.jsonl")
    child.call("pwd").tokens(2).save(tmp_path / "2.jsonl")
    found = scan(tmp_path)
    assert (found["calls"], found["sessions"], found["tokens"]["input_tokens"]) == (2, 1, 2000)


TWO_CALLS = 'await tools.exec_command({cmd: "ls"}); await tools.exec_command({cmd: "npm publish"})'
COMPUTED = 'for (const cmd of ["ls", "npm publish"]) await tools.exec_command({cmd})'


@pytest.mark.parametrize(("code", "items"), [(TWO_CALLS, 0), (TWO_CALLS, 2), (COMPUTED, 2)])
def test_a_codex_script_counts_as_the_calls_inside_it(tmp_path, code, items):
    ran = [(new_id("exec-"), command) for command in ("ls", "npm publish")[:items]]
    found = scan(Codex().script(code, ran).save(tmp_path / "1.jsonl"))
    assert tiers(found) == {"T0": 1, "T4": 1}
    assert [(f["command"], f["outcome"]) for f in found["findings"]] == [("npm publish", "ok")]


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_fork_that_copied_a_script_without_its_items_adds_nothing(tmp_path, names):
    original = Codex().script(TWO_CALLS, [(new_id("exec-"), c) for c in ("ls", "npm publish")])
    fork = Codex(meta={"forked_from_id": original.session})
    fork.lines += [line for line in original.lines if line["type"] == "response_item"]
    for name, transcript in sorted(zip(names, (original, fork), strict=True)):
        transcript.save(tmp_path / f"{name}.jsonl")
    assert scan(tmp_path)["calls"] == 2


def test_enforcing_asks_once_for_what_one_yes_covers(tmp_path):
    session = ClaudeCode()
    for command in ("ls", "git commit -m a", "git commit -m b", "npm publish", "cat .env"):
        session.call(command)
    assert set(scan(session.save(tmp_path / "1.jsonl"))["enforcing"].values()) == {1}


def test_since(tmp_path):
    ClaudeCode(days_ago=40).call("ls").save(tmp_path / "old.jsonl")
    assert "--since all" in tierwatch("scan", tmp_path).out
    assert [scan(tmp_path, "--since", each)["calls"] for each in ("30d", "6w", "all")] == [0, 1, 1]
    assert tierwatch("scan", tmp_path, "--since", "soon").status == 2
    assert tierwatch("scan", tmp_path / "missing").status == 2


def test_torn_lines_are_counted_and_cost_nothing_else(tmp_path):
    path = ClaudeCode().call("ls").call("npm publish").save(tmp_path / "1.jsonl")
    lines = path.read_bytes().splitlines(keepends=True)
    lines[4] = lines[0][:60] + lines[4]
    path.write_bytes(b"\xef\xbb\xbf" + b"".join(lines) + b'\r\n\xff\x00\n{"type": "assis')
    (tmp_path / "other.jsonl").write_text("not a transcript\n")
    found = scan(tmp_path)
    assert (found["calls"], found["torn_lines"]) == (2, 3)
    assert "skipped 3 torn lines" in tierwatch("scan", tmp_path).err


def test_a_file_that_cannot_be_read_as_a_transcript_is_named(tmp_path):
    path = ClaudeCode().call("ls").save(tmp_path / "1.jsonl")
    path.write_text(path.read_text(), encoding="utf-16")
    (tmp_path / "2.jsonl.zst").write_bytes(b"\x28\xb5\x2f\xfd")
    assert "1.jsonl: it is not a transcript" in tierwatch("scan", path).err
    assert "2.jsonl.zst: it is compressed" in tierwatch("scan", tmp_path).err
    assert scan(tmp_path, path)["unreadable"] == 2


def test_a_secret_is_not_printed_at_its_second_use(tmp_path):
    command = "NPM_TOKEN=Zk9fQ2mW7xLp ./check && npm publish --tag Zk9fQ2mW7xLp"
    ClaudeCode().call(command).save(tmp_path / "1.jsonl")
    text = tierwatch("scan", tmp_path).out + json.dumps(scan(tmp_path))
    assert "npm publish" in text and "zk9f" not in text.lower()


def test_no_secret_and_no_escape_is_printed(tmp_path):
    token = "ghp_" + "a1B2c3D4e5" * 3 + "F6g7H8"
    session = ClaudeCode(cwd="/home/kim/\x1b[2Jsite")
    session.call(f"NPM_TOKEN={token} npm publish --tag '\x1b]0;x\x07\ud800 [bold]b[/]'")
    session.call(f"{token} wibble").save(tmp_path / "1.jsonl")
    text = tierwatch("scan", tmp_path).out
    assert "[bold]b[/]" in text and text.replace("\n", "").isprintable()
    assert token not in text + json.dumps(scan(tmp_path))


def test_cost_needs_the_server_extra(tmp_path, monkeypatch):
    (policy := tmp_path / "policy.yaml").write_text("prices: {m: {input: 1000, output: 0}}")
    ClaudeCode().call("ls").save(tmp_path / "1.jsonl")
    assert scan(tmp_path, "--policy", policy)["cost"] == pytest.approx(1)
    monkeypatch.setitem(sys.modules, "numpy", None)
    assert scan(tmp_path, "--policy", policy)["cost"] is None


def test_a_value_of_the_wrong_kind_stops_nothing(tmp_path):
    rng = random.Random(1)

    def spoiled(value):
        if rng.random() < 0.04:
            return rng.choice([None, 7, -1.5, "", "\ud800", [], [[]], {}, {"a": []}, True])
        if isinstance(value, dict):
            return {key: spoiled(item) for key, item in value.items()}
        return list(map(spoiled, value)) if isinstance(value, list) else value

    for number in range(100):
        codex = Codex().call("npm publish").tokens(1).script(TWO_CALLS, [("exec-1", "ls")])
        for name, each in (("a", ClaudeCode().call("npm publish")), ("b", codex)):
            each.lines = list(map(spoiled, each.lines))
            each.save(tmp_path / f"{name}{number}.jsonl")
    assert scan(tmp_path)["calls"] > 200
    for command in (("scan",), ("import", "--dry-run")):
        done = tierwatch(*command, tmp_path)
        assert done.status == 0, done.err
