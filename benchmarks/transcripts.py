"""Extract the tool calls from public projects' Claude Code and Codex transcripts.

Give it git directories, named `OWNER+NAME` or inside a folder of that name. It writes one file of
calls for each project, for `benchmarks.real_traffic`.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tierwatch_cli.transcripts.history import History

# The Entire CLI keeps sessions on this branch. Other projects have them as test fixtures.
CHECKPOINTS = "entire/checkpoints/v1"


def write_transcripts(repository: Path, folder: Path) -> None:
    def git(*words: str) -> bytes:
        return subprocess.run(["git", "-C", repository, *words], capture_output=True).stdout

    listing = git("ls-tree", "-r", CHECKPOINTS) or git("ls-tree", "-r", "HEAD")
    entries = listing.decode().splitlines()
    for blob in dict.fromkeys(
        e.split()[2] for e in entries if e.endswith(".jsonl") and "full" in e
    ):
        (folder / f"{blob}.jsonl").write_bytes(git("cat-file", "blob", blob))


def calls(repository: Path) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        write_transcripts(repository, Path(folder))
        for call in History([Path(folder)]).calls():
            place = {"workspace": call.workspace, "cwd": call.cwd, "session": call.session}
            yield {"tool": call.name, "arguments": call.arguments, **place}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a folder outside the checkout")
    parser.add_argument("repositories", nargs="+", type=Path)
    options = parser.parse_args()
    for repository in options.repositories:
        name = next(part for part in reversed(repository.parts) if "+" in part)
        source = {"source": name.replace("+", "/")}
        lines = [f"{json.dumps(call | source)}\n" for call in calls(repository)]
        (options.output / f"{name}.jsonl").write_text("".join(lines))
        print(f"{name}: {len(lines):,} calls")


if __name__ == "__main__":
    main()
