"""Plays a coding agent: runs the real hook process, and makes the host's log records.

No tool is ever run. The events have the shapes that the hosts document.
"""

import json
import os
import secrets
import subprocess
import sys
from datetime import UTC, datetime

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from tests.support.server import PROTOBUF, eventually
from tests.support.spans import key_values

_PROGRAM = sys.executable, "-P", "-m", "tierwatch_cli", "hook"
MANIFEST = {
    "aos_compliant": "v0.1",
    "permitted_output_paths": ["reports/"],
    "oracle_paths": ["evals/"],
}


class FakeHost:
    def __init__(self, folder, url, name="claude-code"):
        self.name, self.url, self.session = name, url, secrets.token_hex(8)
        self.home, self.project = folder / "home", folder / "project"
        for path in (self.home, *(self.project / each for each in (".git", "evals", "reports"))):
            path.mkdir(parents=True, exist_ok=True)
        self.cwd, self.in_every_event = self.project, {}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("CLAUDE", "CODEX"))}
        self.environment = inherited | {"HOME": str(self.home)}
        if name == "claude-code":
            self.environment["CLAUDE_PROJECT_DIR"] = str(self.project)

    def declare_zones(self, **changes):
        (self.project / "manifest.json").write_text(json.dumps(MANIFEST | changes))

    def event(self, name, tool, arguments, call_id, **more):
        if isinstance(arguments, str):
            arguments = {"command": arguments}
        event = {"hook_event_name": name, "session_id": self.session, "cwd": str(self.cwd)}
        event |= {"tool_name": tool, "tool_input": arguments, "tool_use_id": call_id}
        return json.dumps(event | self.in_every_event | more)

    def hook(self, stdin, *options):
        done = subprocess.run(
            [*_PROGRAM, self.name, "--url", self.url, *options],
            input=stdin,
            env=self.environment,
            cwd=self.cwd,
            capture_output=True,
            text=True,
            timeout=60,
        )
        done.printed = json.loads(done.stdout or "{}")
        specific = done.printed.get("hookSpecificOutput", {})
        done.decision = specific.get("permissionDecision", "deny" if done.returncode else "")
        done.reason = specific.get("permissionDecisionReason", done.stderr)
        # The hook grants nothing, and Codex would run a call that gets `ask`.
        assert done.decision in ("", "deny", "ask" if self.name == "claude-code" else "")
        return done

    def before(self, tool, arguments, *options, call_id=None, mode="enforce"):
        self._last = tool, arguments, call_id or secrets.token_hex(8)
        self._options = "--mode", mode, *options
        return self.hook(self.event("PreToolUse", *self._last), *self._options)

    def user_says(self, prompt, **more):
        event = {"hook_event_name": "UserPromptSubmit", "session_id": self.session}
        return self.hook(json.dumps(event | {"prompt": prompt} | more), "--mode", "enforce")

    def ask_user(self):
        return self.hook(self.event("PermissionRequest", *self._last[:2], None), *self._options)

    def after(self, name="PostToolUse", **more):
        return self.hook(self.event(name, *self._last, **more), *self._options)

    def calls(self, server, *outcomes):
        """The session's calls, once they have these outcomes."""

        def arrived():
            calls = server.calls(agent_run_id=self.session)
            return tuple(call["outcome"] for call in calls) == outcomes and calls

        return eventually(arrived, 15)

    def alerts(self, server):
        server.wait_for_rules()
        found = (a for a in server.alerts() if a["agent_run_id"] == self.session)
        return sorted((alert["rule"], alert["severity"]) for alert in found)

    def record(self, event, **attributes):
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        attributes["event.timestamp"] = now
        if self.name == "codex":
            attributes |= {"event.name": f"codex.{event}", "conversation.id": self.session}
            return {"attributes": key_values(attributes)}
        attributes |= {"event.name": event, "session.id": self.session}
        return {
            "attributes": key_values(attributes),
            "body": {"string_value": f"claude_code.{event}"},
        }

    def logs(self, *records):
        service = "codex_cli_rs" if self.name == "codex" else self.name
        resource = {"attributes": key_values({"service.name": service})}
        return ExportLogsServiceRequest(
            resource_logs=[{"resource": resource, "scope_logs": [{"log_records": records}]}]
        )

    def send(self, server, *records, token=None):
        body = self.logs(*records).SerializeToString()
        return server.client(token).request("POST", "/v1/logs", body=body, content_type=PROTOBUF)
