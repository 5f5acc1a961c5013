"""The real Claude Code, from the claude-agent-sdk wheel."""

import json
from importlib.util import find_spec
from pathlib import Path

from tests.support.real_hosts.host import RealHost
from tests.support.real_hosts.models import AnthropicModel, Step

_OFF = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
)
_KEY = "made-up-key"
# With these, Claude Code itself asks about nothing that a scripted session does.
ALLOW_ALL = ("--allowedTools=Bash,Read,Edit,Write,Agent,mcp__my-db", "--permission-mode=default")


class ClaudeCode(RealHost):
    name = "claude-code"

    def __init__(self, folder, server):
        super().__init__(folder, server, AnthropicModel())
        self.program = Path(find_spec("claude_agent_sdk").origin).with_name("_bundled") / "claude"
        self.environment |= dict.fromkeys(_OFF, "1")
        self.environment |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": _KEY}
        command, *arguments = self.mcp_command
        # The answers to what Claude Code asks when it first starts in a terminal.
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [_KEY]},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
            "mcpServers": {"my-db": {"command": command, "args": arguments}},
        }
        (self.home / ".claude.json").write_text(json.dumps(state))

    def export_logs(self, traces=False):
        self.environment |= {
            "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
            "OTEL_LOGS_EXPORTER": "otlp",
            "OTEL_LOG_TOOL_DETAILS": "1",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.server.url,
            # At exit, Claude Code drops what a busy server has not taken in this time.
            "CLAUDE_CODE_OTEL_SHUTDOWN_TIMEOUT_MS": "60000",
        }
        if traces:
            self.environment["CLAUDE_CODE_ENHANCED_TELEMETRY_BETA"] = "1"
            self.environment["OTEL_TRACES_EXPORTER"] = "otlp"

    def run(self, *steps, options=ALLOW_ALL):
        """Runs one session with nobody at the keyboard. Returns the host's own last report."""
        prompt = self.model.prompt_for(*steps)
        done = self.inside(self.program, "--output-format=json", *options, "-p", prompt)
        report = json.loads(done.stdout)
        self.session = report["session_id"]
        return report

    def shell(self, command):
        return Step("Bash", {"command": command})

    def write(self, path, text):
        return Step("Write", {"file_path": str(self.project / path), "content": text})

    def mcp(self, tool, **arguments):
        return Step(f"mcp__my-db__{tool}", arguments)

    def subagent(self, *steps):
        """The steps that start a subagent and wait for it."""
        task = {"description": "Help", "prompt": self.model.prompt_for(*steps)}
        return [Step("Agent", task | {"run_in_background": False})]
