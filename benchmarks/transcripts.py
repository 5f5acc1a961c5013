"""Extract the tool calls from public projects' Claude Code and Codex transcripts.

Give it git directories, named `OWNER+NAME` or inside a folder of that name. It reads them in place,
and writes one file of calls for each project, for `benchmarks.real_traffic`.
"""

import argparse
import json
import posixpath
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# The Entire CLI keeps sessions on this branch. Other projects have them as test fixtures.
CHECKPOINTS = "entire/checkpoints/v1"


def transcripts(repository: Path) -> Iterator[bytes]:
    def git(*words: str) -> bytes:
        return subprocess.run(["git", "-C", repository, *words], capture_output=True).stdout

    listing = git("ls-tree", "-r", CHECKPOINTS) or git("ls-tree", "-r", "HEAD")
    for entry in listing.decode().splitlines():
        if entry.endswith(".jsonl") and "full" in entry:
            yield git("cat-file", "blob", entry.split()[2])


def calls(transcript: bytes, seen: set[int]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each call with its id. A later checkpoint repeats the lines of earlier ones, in `seen`."""
    workspace = cwd = session = ""
    for line in transcript.splitlines():
        is_wanted = b'"tool_use"' in line or b'_call"' in line or b'"turn_context"' in line
        if workspace and (not is_wanted or hash(line) in seen):
            continue
        seen.add(hash(line))
        try:
            record = json.loads(line)
            payload = record.get("payload") or {}
        except (ValueError, AttributeError):
            continue
        cwd = record.get("cwd") or payload.get("cwd") or cwd
        workspace = workspace or cwd
        session = session or record.get("sessionId") or payload.get("id") or ""
        for call_id, tool, arguments in _uses(record, payload) if workspace else ():
            if isinstance(arguments, dict) and not tool.startswith("mcp"):
                # The hook adds the folder in the same way.
                folder = posixpath.join(cwd, arguments.get("workdir") or "").rstrip("/")
                arguments |= {"cwd": folder} if folder != workspace else {}
            place = {"workspace": workspace, "cwd": cwd, "session": session}
            yield call_id, {"tool": tool, "arguments": arguments, **place}


def _uses(record: dict[str, Any], payload: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    if payload.get("type") == "custom_tool_call":
        yield payload["call_id"], payload["name"], {"command": payload["input"]}
    elif payload.get("type") == "function_call":
        # Codex keeps a namespace apart in its transcript, and joins it to the name for a hook.
        namespace, name = payload.get("namespace") or "", payload["name"]
        if namespace.startswith("mcp__"):
            namespace, name = namespace.rstrip("_") + "__", name.lstrip("_")
        yield payload["call_id"], namespace + name, json.loads(payload["arguments"] or "{}")
    elif record.get("type") == "assistant":
        for block in record.get("message", {}).get("content", ()):
            if isinstance(block, dict) and block.get("type") == "tool_use":
                yield block["id"], block["name"], block["input"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a folder outside the checkout")
    parser.add_argument("repositories", nargs="+", type=Path)
    options = parser.parse_args()
    for repository in options.repositories:
        name = next(part for part in reversed(repository.parts) if "+" in part)
        seen: set[int] = set()
        # Some projects redact ids, so an id alone does not tell two calls apart.
        lines = {
            (call_id, json.dumps(call["arguments"])): call | {"source": name.replace("+", "/")}
            for transcript in transcripts(repository)
            for call_id, call in calls(transcript, seen)
        }
        text = "".join(f"{json.dumps(call)}\n" for call in lines.values())
        (options.output / f"{name}.jsonl").write_text(text)
        print(f"{name}: {len(lines):,} calls")


if __name__ == "__main__":
    main()
