"""Asks nah and cc-safety-net about shell commands, with their defaults. Neither runs a command.

Both look at the disk, so each command's workspace is moved to a real, empty git repository.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

INSTALL = (
    "python -m venv DIR/venv && DIR/venv/bin/pip install nah==0.11.0"
    " && npm install --prefix DIR cc-safety-net@2.4.5"
)
_NAH = """
import json, sys
from nah.hook import handle_bash
print(json.dumps([handle_bash({"command": each})["decision"] for each in json.load(sys.stdin)]))
"""
_SAFETY_NET = """
import { readFileSync } from "node:fs";
const { checkCommand } = await import(process.argv[1]);
const judge = (command) => checkCommand({ command, cwd: process.cwd() }).kind;
const kinds = JSON.parse(readFileSync(0, "utf8")).map(judge);
console.log(JSON.stringify(kinds.map((kind) => (kind === "allow" ? "allow" : "block"))));
"""


def decisions(installed: Path, commands: list[tuple[str, str]]) -> dict[str, list[str]]:
    """Each peer's `allow`, `ask` or `block` for each pair of a command and its workspace."""
    api = installed.absolute() / "node_modules/cc-safety-net/dist/api.js"
    peers = {
        "nah": [str(installed.absolute() / "venv/bin/python"), "-c", _NAH],
        "cc-safety-net": ["node", "--input-type=module", "-e", _SAFETY_NET, api.as_uri()],
    }
    with tempfile.TemporaryDirectory() as home:
        project = f"{home}/project"
        subprocess.run(["git", "init", "-q", project], check=True)
        moved = [text.replace(folder, project) if folder else text for text, folder in commands]
        environment = {"HOME": home, "PATH": os.environ["PATH"]}

        def ask(words: list[str]) -> list[str]:
            given = json.dumps(moved).encode()
            answer = subprocess.check_output(words, input=given, cwd=project, env=environment)
            return list(json.loads(answer))

        return {name: ask(words) for name, words in peers.items()}
