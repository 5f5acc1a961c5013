import hashlib
import json
import subprocess
import sys

import pytest

from tests.support.cli import tierwatch
from tests.support.spans import bash_span


@pytest.fixture(scope="module")
def exported(server, tmp_path_factory):
    server.send(bash_span("git commit -m 'é \u2028 \x7f \U0001f600'"), bash_span("npm publish"))
    server.grant("bot", "verified-run", "bash", {"command": "wrangler deploy"})
    path = tmp_path_factory.mktemp("exported") / "trail.jsonl"
    options = ["--export", path, "--save-checkpoint", path.with_name("checkpoint.json")]
    finished = tierwatch("verify", "--url", server.url, *options)
    assert (finished.status, finished.err) == (0, "")
    return path


def lines_of(path):
    return path.read_bytes().splitlines(keepends=True)


@pytest.mark.slow
def test_an_export_is_private_and_is_checked_without_the_server_extra(exported):
    assert exported.stat().st_mode & 0o777 == 0o600
    program = (
        "import sys; sys.modules.update(pyarrow=None, fastapi=None, tierwatch_collector=None);"
        "from tierwatch_cli.app import run; sys.exit(run(sys.argv[1:]))"
    )
    options = ["--file", exported, "--checkpoint", exported.with_name("checkpoint.json"), "--json"]
    printed = subprocess.check_output([sys.executable, "-c", program, "verify", *options])
    assert json.loads(printed).items() >= {"ok": True, "checkpoints": 1}.items()


def test_the_documented_format_is_enough_to_check_an_export(exported):
    def sha256(value, **options):
        text = json.dumps(value, separators=(",", ":"), **options)
        return hashlib.sha256(text.encode()).hexdigest()

    stored, entered, previous = {}, {}, "0" * 64
    for line in map(json.loads, lines_of(exported)):
        if call := line.get("call"):
            name = f"{call.get('time', 0)}/{call['trace_id']}/{call['span_id']}"
            stored[name] = sha256(call, sort_keys=True, ensure_ascii=False)[:32]
        if entry := line.get("entry"):
            fields = ("position", "time", "kind", "subject", "actor", "body")
            previous = sha256([previous, *map(entry.get, fields)])
            assert previous == entry["hash"]
            if entry["kind"] == "calls.entered":
                entered |= {call[0]: call[3] for call in json.loads(entry["body"])["calls"]}
    assert stored == entered != {}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda lines: [line.replace(b"npm publish", b"npm test") for line in lines], "was edited"),
        (lambda lines: [line for line in lines if b"npm publish" not in line], "was removed"),
        (lambda lines: [*lines[:-3], lines[-2], lines[-3], lines[-1]], "was reordered"),
        (lambda lines: lines[:-1], "the tail was cut"),
        (lambda lines: [*lines[:-2], lines[-1]], "the tail was cut"),
        (lambda lines: [*lines[:-1], lines[-1][:20]], "cut short"),
    ],
)
def test_a_changed_export_fails_and_gives_no_checkpoint(exported, tmp_path, change, said):
    (changed := tmp_path / "changed.jsonl").write_bytes(b"".join(change(lines_of(exported))))
    finished = tierwatch("verify", "--file", changed, "--save-checkpoint", tmp_path / "saved")
    assert finished.status == 1
    assert said in finished.err
    assert not (tmp_path / "saved").exists()


def test_an_export_may_gain_a_bom_and_windows_line_ends(exported, tmp_path):
    saved = b"\xef\xbb\xbf" + exported.read_bytes().replace(b"\n", b"\r\n") + b"\r\n"
    (tmp_path / "saved.jsonl").write_bytes(saved)
    assert tierwatch("verify", "--file", tmp_path / "saved.jsonl").status == 0


@pytest.mark.parametrize("option", ["--file", "--checkpoint"])
@pytest.mark.parametrize("text", ["", "hello", '{"format": "tierwatch-trail/2"}'])
def test_a_file_of_another_kind_is_bad_input(exported, tmp_path, option, text):
    (other := tmp_path / "other").write_text(text)
    finished = tierwatch("verify", "--file", exported, option, other)
    assert finished.status == 2
    assert str(other) in finished.err
