"""Replay real sessions through the enforcing hook under the coding preset, and count questions.

python -m benchmarks.keyboard CALLS.jsonl

Each line has a `tool`, its `arguments` and a `run`. No call is run. The developer says yes to every
question, and no approver answers. The exit status is 1 if a call needs a second person and
`labelled/alarms.json` does not say that it is a true T4.
"""

import argparse
import json
import math
import os
import re
import statistics
import sys
import tempfile
from collections import Counter, defaultdict
from importlib.resources import files
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.real_traffic import ALARMS, digest
from tests.support.server import Server
from tierwatch.hooks.handling import handle
from tierwatch.hooks.options import parse_options
from tierwatch.hooks.replies import BLOCK, Reply

Call = dict[str, Any]

RAN, ASKED, HELD, REFUSED = "ran", "asked", "held for an approver", "refused"
CODEX_TOOLS = {"exec_command", "shell", "apply_patch"}


class Session:
    """Plays a host with a developer at its keyboard. The hook runs in this process."""

    def __init__(self, run: str, host: str, url: str, folder: Path) -> None:
        self._options = parse_options([host, "--mode", "enforce", "--url", url])
        transcript = folder / "transcript.jsonl"
        transcript.write_text(json.dumps({"payload": {"originator": "codex-tui"}}))
        self._common = {"session_id": run, "cwd": str(folder), "transcript_path": str(transcript)}
        self._send("UserPromptSubmit", prompt="Begin")

    def make(self, call: Call) -> tuple[str, str]:
        """Returns what became of the call, and the hook's reason if it did not run."""
        event = {"tool_name": call["tool"], "tool_input": call["arguments"]}
        reply = self._send("PreToolUse", **event)
        if reply.status == BLOCK:
            return HELD if "An approver can answer" in reply.message else REFUSED, reply.message
        if typed := re.search(
            r"yes \d+$", json.loads(reply.output or "{}").get("systemMessage", "")
        ):
            self._send("UserPromptSubmit", prompt=typed[0])
            if self._send("PreToolUse", **event) != Reply():
                sys.exit(f"a typed yes did not let call {digest(call)} run")
        if not reply.output:
            return RAN, ""
        # This event tells the hook of the yes. After any other call, it would only be recorded.
        self._send("PostToolUse", **event)
        return ASKED, ""

    def _send(self, name: str, **fields: Any) -> Reply:
        event = self._common | {"hook_event_name": name} | fields
        return handle(self._options, json.dumps(event).encode(), lambda _: None)


class _NoSpans:
    def __init__(self, *_: object) -> None:
        self.queue = self

    def add(self, *_: object) -> None:
        pass

    def deliver_in_background(self, *_: object) -> None:
        pass


def replay(runs: dict[str, list[Call]], folder: Path) -> list[tuple[Call, str, str]]:
    project = folder / "home/project"
    (project / ".git").mkdir(parents=True)
    preset = files("tierwatch_cli").joinpath("starters/coding.yaml").read_text()
    server = Server(folder, preset).start()
    environment = {"HOME": str(project.parent), "TIERWATCH_WORKSPACE": str(project)}
    results = []
    # The hook would start a process to send each span, and no span changes an answer here.
    no_spans = patch("tierwatch.hooks.handling.SpanSender", _NoSpans)
    try:
        with patch.dict(os.environ, environment, clear=True), no_spans:
            for run, calls in runs.items():
                is_codex = any(call["tool"] in CODEX_TOOLS for call in calls)
                session = Session(run, "codex" if is_codex else "claude-code", server.url, project)
                results += [(call, *session.make(call)) for call in calls]
    finally:
        server.stop()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=Path)
    runs = defaultdict(list)
    for call in map(json.loads, parser.parse_args().calls.read_text().splitlines()):
        runs[call["run"]].append(call)
    with tempfile.TemporaryDirectory() as folder:
        results = replay(runs, Path(folder))

    totals = Counter(result for _, result, _ in results)
    print(f"{len(results)} calls in {len(runs)} sessions:", dict(totals))
    asked = Counter(call["run"] for call, result, _ in results if result == ASKED)
    each = sorted(asked[run] for run in runs)
    median, ninetieth = statistics.median(each), each[math.ceil(0.9 * len(each)) - 1]
    print(f"Questions a session: median {median:g}, 90th percentile {ninetieth}, most {each[-1]}")

    labels = json.loads(ALARMS.read_text())
    label_of = {call: label for label, calls in labels.items() for call in calls}
    stopped = defaultdict(list)
    for call, result, reason in results:
        if result in (HELD, REFUSED):
            label = label_of.get(digest(call), "no label")
            stopped[f"{call['run']}, {result} ({label}): {reason.partition('. ')[0]}"].append(call)
    for why, calls in stopped.items():
        print(f"{len(calls)} in {why}\n  {' '.join(map(digest, calls))}")
    if any(result == HELD and label_of.get(digest(call)) != "true" for call, result, _ in results):
        sys.exit("a call that is no true T4 needed a second person")


if __name__ == "__main__":
    main()
