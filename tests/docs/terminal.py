"""Types a page's commands as its reader would, and checks what they print."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, chdir
from pathlib import Path
from string import Template

from tests.docs.sign_in import ISSUER, ReadersProvider
from tests.support.cli import tierwatch
from tests.support.server import eventually, free_ports

_ID = re.compile(r"\b(?:[a-z]{3}_[0-9a-f]{20}|[0-9a-f]{32,})\b")
_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ")
_PORTS = "4318", "4317", "8501", "9911"
_SIGNED_IN = re.compile(r"Signed in as ([\w-]+)@")
_ASSIGNMENT = re.compile(r"(\w+)=\$\((.*)\)")


class Terminal:
    """To be quick, it runs a lone `tierwatch` command in this process, and starts a dashboard
    only for sign-in.
    """

    def __init__(self, folder, monkeypatch):
        self._folder, self._setenv = folder, monkeypatch.setenv
        self._setattr, self._provider, self._cleanup = monkeypatch.setattr, None, ExitStack()
        self._background, self._variables = [], {}
        # What the page says, and what it is here. Ids join these as they are printed.
        self._real = dict(zip(_PORTS, map(str, free_ports(len(_PORTS))), strict=True))
        self._setenv("TIERWATCH_ENDPOINT", f"http://127.0.0.1:{self._real['4318']}")
        self._setenv("TIERWATCH_SPOOL_DIR", str(folder / "spool"))
        self._setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def save(self, name, text):
        if ISSUER in text:
            provider = ReadersProvider(self._folder, self._localised("http://127.0.0.1:8501"))
            self._provider = self._cleanup.enter_context(provider)
        (self._folder / name).write_text(self._localised(text))

    def type(self, command, shown):
        command, shown = self._localised(command), self._localised(shown)
        if person := _SIGNED_IN.search(shown):
            self._setattr("webbrowser.open", self._provider.browser_of(person[1]))
        if command.endswith("&"):
            self._start(command.removesuffix("&"))
        elif command.startswith("export "):
            for word in shlex.split(command)[1:]:
                self._setenv(*word.split("=", 1))
        elif assignment := _ASSIGNMENT.fullmatch(command):
            self._variables[assignment[1]] = self._run(assignment[2]).strip()
        elif command.startswith("cat "):
            # Another process is writing the file.
            eventually(lambda: self._matches(shown, self._run(command)))
        else:
            printed = self._run(command)
            assert self._matches(shown, printed), f"$ {command}\n{printed}\nis not\n{shown}"

    def close(self):
        for process in self._background:
            process.kill()
            process.wait()
        self._cleanup.close()

    def _localised(self, text):
        text = re.sub(r"\w+", lambda word: self._real.get(word[0], word[0]), text)
        return text.replace(ISSUER, self._provider.url) if self._provider else text

    def _run(self, command):
        command = Template(command).substitute(self._variables)
        if command.startswith("tierwatch ") and "|" not in command:
            with chdir(self._folder):
                status, out, err = tierwatch(*shlex.split(command)[1:])
        else:
            done = subprocess.run(
                command, shell=True, cwd=self._folder, capture_output=True, text=True
            )
            status, out, err = done.returncode, done.stdout, done.stderr
        assert status == 0, f"$ {command}\n{err}"
        return err + out

    def _start(self, command):
        if is_server := command.startswith("tierwatch serve"):
            dashboard = "--dashboard-port 8501" if self._provider else "--no-dashboard"
            command += self._localised(f" --port 4318 --grpc-port 4317 {dashboard}")
        with (log := self._folder / f"job-{len(self._background)}.log").open("w") as output:
            process = subprocess.Popen(
                f"exec {command}", shell=True, cwd=self._folder, stdout=output, stderr=output
            )
        self._background.append(process)
        if is_server:
            eventually(lambda: "OTLP" in log.read_text() or process.poll() is not None, 90)
            assert process.poll() is None, log.read_text()

    def _matches(self, shown, printed):
        """`...` stands for any text, and spacing and times may differ."""
        ids = _ID.findall(shown)
        pieces = (re.escape(piece.strip()) for piece in _plain(shown).split("..."))
        match = re.fullmatch(_ID.sub(r"(\\w+)", ".*?".join(pieces)), _plain(printed))
        if match:
            self._real |= zip(ids, match.groups(), strict=True)
        return bool(match)


def _plain(text):
    return " ".join(_TIME.sub("TIME", text).split())
