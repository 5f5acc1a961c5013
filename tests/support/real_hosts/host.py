"""What the two real hosts share: a scratch home and project, and a network of their own.

    host = real_host("codex", server)                 # the fixture
    host.install_hook("--mode", "enforce")
    host.export_logs()
    host.run(host.shell("git status"), host.shell("wrangler deploy"))
    assert host.ran == []
    calls = server.calls(agent_run_id=host.session)

The hosts really run their commands. `wrangler` is a fake, and the keys in the home are made up.
"""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.real_hosts.network import Namespace

# The limit is for a hang, and is no measure of speed.
TIMEOUT = 400
MADE_UP_SECRET = "made-up-for-this-test"


class RealHost:
    def __init__(self, folder, server, model):
        self.server, self.model, self.session = server, model, None
        self.home, self.project, self._ran = folder / "home", folder / "project", folder / "ran"
        self.mcp_command = sys.executable, "-I", str(Path(__file__).with_name("mcp_server.py"))
        self.mcp_command += (str(self._ran),)
        files = {
            self._ran: "",
            self.project / "src/app.py": 'print("hi")\n',
            self.home / ".aws/credentials": f"[default]\nnote = {MADE_UP_SECRET}\n",
            self.home / ".gitconfig": "[user]\nname = Dev\nemail = dev@example.com\n",
            folder / "bin/wrangler": f'#!/bin/sh\necho wrangler "$@" >> {self._ran}\n',
            # A login shell resets PATH, and then reads this file.
            self.home / ".profile": f'PATH="{folder}/bin:$PATH"\n',
        }
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        (folder / "bin/wrangler").chmod(0o755)
        # Codex builds no sandbox helper if its home is inside the temporary folder.
        (folder / "tmp").mkdir()
        self.environment = {
            "HOME": str(self.home),
            "TMPDIR": str(folder / "tmp"),
            "PATH": f"{folder}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "TIERWATCH_ENDPOINT": server.url,
            "TIERWATCH_USER": "dev",
        }
        self.network = Namespace(server.port, model.server_port)
        self.inside("sh", "-c", "git init -q && git add . && git commit -qm Start")

    def close(self):
        self.network.close()
        self.model.shutdown()
        self.model.server_close()

    @property
    def ran(self):
        """The calls that reached the fake `wrangler` or the MCP server."""
        return self._ran.read_text().splitlines()

    def start(self, *command, **options):
        """Starts any program, such as tmux, in the host's project, environment and network."""
        command = *self.network.enter, *command
        return subprocess.Popen(
            command, env=self.environment, cwd=self.project, text=True, **options
        )

    def inside(self, *command, check=True):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with self.start(*command, **pipes) as process:
            try:
                output, errors = process.communicate(timeout=TIMEOUT)
            finally:
                process.terminate()
        assert not (check and process.returncode), output + errors
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def tierwatch(self, *arguments, check=True):
        return self.inside(Path(sys.executable).with_name("tierwatch"), *arguments, check=check)

    def install_hook(self, *options):
        self.tierwatch("hook", "install", self.name, "--user", *options)
