"""The CPU time and peak memory of `tierwatch scan`, on real transcripts and on ten times as many.

python -m benchmarks.scan FOLDER...

A folder holds transcripts, such as ~/.claude/projects, or is a git directory that
`benchmarks.public_calls` reads. Whole sessions are taken until there are enough calls. The larger
set has ten copies of them with new ids, and takes a few gigabytes in the temporary folder.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import heading, show
from benchmarks.public_calls import write_transcripts
from tierwatch_cli.transcripts.files import files_in
from tierwatch_cli.transcripts.history import History

CALLS, SECONDS, MEGABYTES = 30_000, 10, 300
_ID = re.compile(rb'"(?:id|tool_use_id|call_id|turn_id|sessionId|session_id)":"')


def sessions(folders: list[Path], wanted: int) -> Iterator[Path]:
    """The longest transcript of each session, since checkpoints repeat its start."""
    seen: set[str] = set()
    for file in sorted(files_in(folders, []), key=lambda file: -file.stat().st_size):
        calls = History([file]).calls()
        if (first := next(calls, None)) and first.call_id not in seen:
            seen.add(first.call_id)
            yield file
            if (wanted := wanted - 1 - sum(1 for _ in calls)) <= 0:
                return


def measure(folder: Path, times: int) -> None:
    command = [sys.executable, "-m", "tierwatch_cli", "scan", folder, "--since", "all", "--json"]
    with tempfile.TemporaryFile() as output:
        _, status, used = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
        assert status == 0
        output.seek(0)
        found = json.load(output)
    size = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
    heading(f"{found['calls']:,} calls in {found['sessions']:,} sessions, {size:,.0f} MB")
    show("CPU time", [used.ru_utime + used.ru_stime], "s", at_most=SECONDS * times)
    show("peak memory", [used.ru_maxrss * 1024 / 1e6], "MB", at_most=MEGABYTES * times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    folders = parser.parse_args().folders
    with tempfile.TemporaryDirectory() as exported, tempfile.TemporaryDirectory() as copies:
        for repository in (each for each in folders if (each / "HEAD").is_file()):
            write_transcripts(repository, Path(exported))
        chosen = list(sessions([Path(exported), *folders], CALLS))
        for copy in range(1, 11):
            for number, file in enumerate(chosen):
                renamed = _ID.sub(rb"\g<0>%d-" % copy, file.read_bytes())
                Path(copies, f"{copy}-{number}.jsonl").write_bytes(renamed)
            if copy in (1, 10):
                measure(Path(copies), copy)


if __name__ == "__main__":
    main()
