"""The real Codex, which the Makefile installs from npm into the virtual environment."""

import json
import sys
from pathlib import Path

from tests.support.real_hosts.host import RealHost
from tests.support.real_hosts.models import OpenAIModel, Step
from tierwatch_cli.doctor.codex_trust import listed_hooks

_CONFIG = """
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, apps = false, in_app_updates = false }}

[model_providers.scripted]
name = "scripted"
base_url = "{model}/v1"
wire_api = "responses"

[projects."{project}"]
trust_level = "trusted"

[mcp_servers.my-db]
command = "{command}"
args = {arguments}
required = true
default_tools_approval_mode = "approve"
"""
# Codex's own sandbox would stop a commit before tierwatch had anything to record.
ALLOW_ALL = ("--sandbox=danger-full-access",)


class Codex(RealHost):
    name = "codex"
    program = Path(sys.prefix, "node_modules/.bin/codex")

    def __init__(self, folder, server):
        assert self.program.exists(), "Codex is not installed: run `make .venv/npm-installed`"
        super().__init__(folder, server, OpenAIModel())
        self.environment["PATH"] = f"{self.program.parent}:{self.environment['PATH']}"
        self.config = self.home / ".codex/config.toml"
        self.config.parent.mkdir()
        command, *arguments = self.mcp_command
        places = {"model": self.model.url, "project": self.project, "command": command}
        self.configure(_CONFIG.format(**places, arguments=json.dumps(arguments)))

    def configure(self, tables):
        with self.config.open("a") as config:
            print(tables, file=config)

    def export_logs(self, traces=False):
        def to(signal):
            return f'{{ endpoint = "{self.server.url}/v1/{signal}", protocol = "binary" }}'

        self.configure(f"[otel]\nexporter.otlp-http = {to('logs')}")
        if traces:
            self.configure(f"trace_exporter.otlp-http = {to('traces')}")

    def install_hook(self, *options, trusted=True):
        super().install_hook(*options)
        if trusted:
            self.trust_hooks()

    def trust_hooks(self):
        """Does what a user does in `/hooks`."""
        for hook in listed_hooks(self.project, (*self.network.enter, "codex"), self.environment):
            self.configure(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"')

    def run(self, *steps, options=ALLOW_ALL):
        """Runs one session with nobody at the keyboard. Returns the host's own last report."""
        done = self.inside(self.program, "exec", "--json", *options, self.model.prompt_for(*steps))
        events = list(map(json.loads, done.stdout.splitlines()))
        self.session = events[0]["thread_id"]
        return events[-1]

    def script(self, tool, arguments):
        """The default model calls most tools from JavaScript."""
        return Step("exec", f"text(await tools.{tool}({json.dumps(arguments)}));")

    def shell(self, command, **more):
        return self.script("exec_command", {"cmd": command} | more)

    def write(self, path, text):
        added = "".join(f"+{line}\n" for line in text.splitlines())
        patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\n"
        return self.script("apply_patch", patch)

    def mcp(self, tool, **arguments):
        return self.script(f"mcp__my_db__{tool.replace('-', '_')}", arguments)

    def subagent(self, *steps):
        """The steps that start a subagent and wait for it."""
        task = {"task_name": "helper", "message": self.model.prompt_for(*steps)}
        return [
            Step("spawn_agent", task, "collaboration"),
            Step("wait_agent", {"timeout_ms": 300_000}, "collaboration"),
        ]
