"""Starts a command under bubblewrap, and never without it."""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from tierwatch.children import PASSED_SIGNALS, exit_status
from tierwatch.sandbox.layout import Layout, PathAccess, SandboxError, real
from tierwatch.sandbox.planning import Confinement

# This folder is in the sandbox's own /dev, so it disappears when the sandbox ends.
SCRATCH = "/dev/shm"

# A new session keeps the command from typing into our terminal. Root keeps its capabilities,
# and with them the power to undo a mount, unless they are dropped.
_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")


def find_bubblewrap() -> Path:
    if (program := shutil.which("bwrap")) is None:
        raise SandboxError(
            "the sandbox needs bubblewrap (`bwrap`, on Linux), and the command was not run. "
            "Install it, for example with `apt install bubblewrap`."
        )
    return real(program)


def run_confined(
    command: Sequence[str], confinement: Confinement, layout: Layout, environment: Mapping[str, str]
) -> int:
    """The command's exit status."""
    program = find_bubblewrap()
    if layout[program] is PathAccess.WRITE and os.access(program, os.W_OK):
        raise SandboxError(f"{program} is in a permitted path, where a command could replace it")
    options = [*_ISOLATION, *layout.arguments(), "--chdir", str(confinement.workspace)]
    options += ["--setenv", "TMPDIR", SCRATCH, *["--share-net"] * confinement.share_network]
    with ExitStack() as stack:
        # The options go in a file, since there can be more mounts than fit on a command line.
        listed = stack.enter_context(TemporaryFile())
        listed.write(b"".join(os.fsencode(option) + b"\0" for option in options))
        listed.seek(0)
        reading, writing = os.pipe()
        reports = stack.enter_context(os.fdopen(reading, "rb"))
        signals = _SignalRelay(stack)
        descriptors = ["--args", str(listed.fileno()), "--json-status-fd", str(writing)]
        try:
            process = subprocess.Popen(
                [program, *descriptors, "--", *command],
                env=environment,
                pass_fds=(listed.fileno(), writing),
                # Otherwise Ctrl-C would end bubblewrap before the command could clean up.
                start_new_session=True,
            )
        finally:
            os.close(writing)
        return _supervise(process, reports, signals)


class _SignalRelay:
    """Passes our signals to the command. One that arrives while the command starts is kept."""

    def __init__(self, stack: ExitStack) -> None:
        self._send: Callable[[int], None] | None = None
        self._waiting: list[int] = []
        for number in PASSED_SIGNALS:
            stack.callback(signal.signal, number, signal.signal(number, self._pass_on))

    def connect(self, bubblewrap: subprocess.Popen[bytes], command_group: int) -> None:
        def send(number: int) -> None:
            try:
                os.killpg(command_group, number)
            except ProcessLookupError:
                bubblewrap.send_signal(number)

        self._send = send
        while self._waiting:
            send(self._waiting.pop(0))

    def _pass_on(self, number: int, _: object) -> None:
        (self._send or self._waiting.append)(number)


def _supervise(process: subprocess.Popen[bytes], reports: IO[bytes], signals: _SignalRelay) -> int:
    status: dict[str, int] = {}
    for line in reports:
        with suppress(ValueError):
            status |= json.loads(line)
        if "child-pid" in status:
            signals.connect(process, status["child-pid"])
    if process.wait() >= 0 and "exit-code" not in status:
        raise SandboxError("bubblewrap could not start the command, so it was not run")
    return exit_status(process.returncode)
