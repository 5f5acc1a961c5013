"""Writes transcripts in the shapes of Claude Code and Codex. No tool is ever run."""

import json
import secrets
from datetime import UTC, datetime, timedelta


def new_id(prefix):
    return prefix + secrets.token_hex(12)


class Transcript:
    def __init__(self, session=None, cwd="/home/kim/site", days_ago=0):
        self.session, self.cwd = session or new_id("s-"), str(cwd)
        self.age, self.lines = timedelta(days=days_ago), []

    def add(self, **record):
        self.lines.append({"timestamp": (datetime.now(UTC) - self.age).isoformat(), **record})

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{json.dumps(line)}\n" for line in self.lines))
        return path


class ClaudeCode(Transcript):
    def say(self, kind, **message):
        self.add(type=kind, sessionId=self.session, cwd=self.cwd, message=message)

    def call(self, given, tool="Bash", call_id=None, error=None):
        """One response in two lines, of 1,000 input and finally 50 output tokens, and a result."""
        call_id, response = call_id or new_id("toolu_"), new_id("msg_")
        given = {"command": given} if isinstance(given, str) else given
        use = {"type": "tool_use", "id": call_id, "name": tool, "input": given}
        for block, output in (({"type": "text", "text": "On it."}, 1), (use, 50)):
            usage = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": output}
            self.say("assistant", id=response, model="m", content=[block], usage=usage)
        result = {"type": "tool_result", "tool_use_id": call_id, "content": error or "done"}
        self.say("user", content=[result | {"is_error": bool(error)}])
        return self


class Codex(Transcript):
    def __init__(self, *arguments, meta=None, **more):
        super().__init__(*arguments, **more)
        self.add(type="session_meta", payload={"id": self.session, "cwd": self.cwd, **(meta or {})})
        self.add(type="turn_context", payload={"cwd": self.cwd, "model": "m"})

    def event(self, kind, **payload):
        self.add(type="event_msg", payload={"type": kind, **payload})

    def tokens(self, responses):
        last = {"input_tokens": 1000, "cached_input_tokens": 900, "output_tokens": 50}
        total = {name: number * responses for name, number in last.items()}
        self.event("token_count", info={"total_token_usage": total, "last_token_usage": last})
        return self

    def call(self, command, output="Exit code: 0"):
        call = {"call_id": new_id("call_"), "type": "function_call", "name": "exec_command"}
        self.add(type="response_item", payload=call | {"arguments": json.dumps({"cmd": command})})
        result = {"type": "function_call_output", "output": output}
        self.add(type="response_item", payload=call | result)
        return self

    def script(self, code, ran=(), output="Script completed", during=lambda: None):
        """`ran` has an id and a command for each item."""
        call = {"call_id": new_id("call_"), "type": "custom_tool_call", "name": "exec"}
        self.add(type="response_item", payload=call | {"input": code})
        during()
        for item_id, command in ran:
            item = {"type": "CommandExecution", "id": item_id, "status": "completed"}
            item |= {"command": ["/bin/bash", "-lc", command], "cwd": f"file://{self.cwd}"}
            self.event("item_completed", item=item)
        result = {"type": "custom_tool_call_output", "output": [{"text": output}]}
        self.add(type="response_item", payload=call | result)
        return self
