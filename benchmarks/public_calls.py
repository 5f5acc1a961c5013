"""Extract calls from public projects: agents' transcripts, runbooks, and MCP servers' tools.

Give it git directories, named `OWNER+NAME` or inside a folder of that name. It reads them in place,
and writes one file of calls for each project, for `benchmarks.real_traffic`.
"""

import argparse
import hashlib
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tierwatch_cli.transcripts.history import History

# The Entire CLI keeps sessions on one branch, or under one ref for each checkpoint.
CHECKPOINTS = ("refs/heads/entire/checkpoints/v1", "refs/entire/checkpoints")
SHELL_BLOCK = re.compile(r"```(?:sh|bash|shell|console)\n(.*?)```", re.DOTALL)
TOOL_NAME = re.compile(
    r"""@mcp\.tool\(.*?def (\w+)"""
    r"""|\bname: ['"]([a-z]+(?:[_-][a-z]+)+)['"],\s+(?:title|description):""",
    re.DOTALL,
)


def git(repository: Path, *words: str) -> bytes:
    return subprocess.check_output(["git", "-C", repository, *words])


def files(repository: Path, refs: list[str], pattern: str) -> Iterator[bytes]:
    entries = (line for ref in refs for line in git(repository, "ls-tree", "-r", ref).splitlines())
    blobs = [line.split()[2].decode() for line in entries if re.search(pattern.encode(), line)]
    for blob in dict.fromkeys(blobs):
        # A copy of a repository may lack its largest files.
        command = ["git", "-C", str(repository), "cat-file", "blob", blob]
        yield subprocess.run(command, capture_output=True).stdout


def from_runbooks(repository: Path) -> Iterator[dict[str, Any]]:
    """Each line of a shell block. A placeholder such as `<pod name>` becomes `pod-name`."""
    for page in files(repository, ["HEAD"], r"\.md$"):
        for block in SHELL_BLOCK.findall(page.decode(errors="replace")):
            lines = [" ".join(line.split()) for line in block.replace("\\\n", " ").splitlines()]
            typed = [line[2:] for line in lines if line.startswith("$ ")] or lines
            for line in filter(re.compile(r"[a-z./]").match, typed):
                command = re.sub(r"<([\w -]+)>", lambda name: name[1].replace(" ", "-"), line)
                yield {"tool": "Bash", "arguments": {"command": command}}


def from_server(repository: Path) -> Iterator[dict[str, Any]]:
    """The names of an MCP server's tools, with no arguments and no hints."""
    server = project_of(repository).partition("+")[2]
    for code in files(repository, ["HEAD"], r"\t(?!.*test).*\.(py|ts)$"):
        for names in TOOL_NAME.findall(code.decode(errors="replace")):
            yield {"tool": "".join(names), "server": server, "arguments": {}}


def write_transcripts(repository: Path, folder: Path) -> None:
    refs = git(repository, "for-each-ref", "--format=%(refname)", *CHECKPOINTS).decode().split()
    for transcript in files(repository, refs or ["HEAD"], r"full.*\.jsonl$"):
        (folder / f"{hashlib.sha256(transcript).hexdigest()}.jsonl").write_bytes(transcript)


def from_transcripts(repository: Path) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        write_transcripts(repository, Path(folder))
        for call in History([Path(folder)]).calls():
            place = {"workspace": call.workspace, "cwd": call.cwd, "session": call.session}
            yield {"tool": call.name, "arguments": call.arguments, **place}


def project_of(repository: Path) -> str:
    return next(part for part in reversed(repository.parts) if "+" in part)


def main() -> None:
    readers = {"coding": from_transcripts, "ops": from_runbooks, "mcp": from_server}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=readers)
    parser.add_argument("output", type=Path, help="a folder outside the checkout")
    parser.add_argument("repositories", nargs="+", type=Path)
    options = parser.parse_args()
    for repository in options.repositories:
        name = project_of(repository)
        origin = {"source": name.replace("+", "/"), "group": options.group}
        lines = [f"{json.dumps(call | origin)}\n" for call in readers[options.group](repository)]
        (options.output / f"{name}.jsonl").write_text("".join(lines))
        print(f"{name}: {len(lines):,} calls")


if __name__ == "__main__":
    main()
