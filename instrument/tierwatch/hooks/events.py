"""What a host writes to the hook's standard input."""

import json
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

from tierwatch.classifier import canonical_tool_name
from tierwatch.decision.jsonable import to_jsonable
from tierwatch.digests import digest
from tierwatch.hooks import codex
from tierwatch.hooks.hosts import AFTER, ASKING, BEFORE, CODEX, FAILED, USER_PROMPT, Host
from tierwatch.hooks.options import HookError

# `tierwatch doctor` sets this key. It is outside `tool_input`, so a model cannot set it.
PROBE = "tierwatch_probe"


class UserPrompt(NamedTuple):
    """A message from the user to the agent. It is never stored."""

    session: str
    text: str


class HookEvent(NamedTuple):
    name: str
    session: str
    # The session as the host's log names it. Codex logs a subagent under the subagent's own id.
    logged_session: str
    # The id is empty in a permission request.
    call_id: str
    # Codex names the shell call that a patch came through.
    parent_call_id: str
    cwd: str
    tool: str
    input: Any
    result: Any
    # This is None unless the tool failed.
    error: str | None
    is_probe: bool
    permission_mode: str
    transcript: str

    @property
    def fingerprint(self) -> str:
        """A digest that all events of a call share. Codex adds other fields when it prompts."""
        command = self.input.get("command", self.input) if isinstance(self.input, dict) else None
        return digest([self.session, self.tool, command])

    def arguments(self, cwd: str, root: Path) -> Any:
        return with_folder(self.tool, self.input, cwd, str(root))


def with_folder(tool: str, given: Any, cwd: str, root: str) -> Any:
    """A tool's input, with a `cwd` if its relative paths do not start at the project's root."""
    if not isinstance(given, dict) or tool.startswith("mcp."):
        return given
    stated = given.get("workdir")
    if not cwd or (cwd == root and stated is None and "cwd" not in given):
        return given
    # A transcript may come from another kind of machine.
    path = PureWindowsPath if cwd[1:2] == ":" else PurePosixPath
    folder = path(cwd, stated if isinstance(stated, str) else "")
    return given if folder == path(root) and "cwd" not in given else given | {"cwd": str(folder)}


def read_event(data: bytes, host: Host) -> HookEvent | UserPrompt | None:
    """Parse the event. Returns None if the hook has no use for it."""
    try:
        given = json.loads(data.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError) as error:
        raise HookError(f"its input is not JSON ({error})") from error
    if not isinstance(given, dict):
        raise HookError("its input is not a JSON object")

    def text(key: str) -> str:
        if not isinstance(value := given.get(key) or "", str):
            raise HookError(f"`{key}` in its input is not text")
        return value

    name = text("hook_event_name") or BEFORE
    # A subagent's messages come from the model.
    if name == USER_PROMPT and not text("agent_id"):
        return UserPrompt(text("session_id"), text("prompt"))
    if name not in (BEFORE, ASKING, AFTER, FAILED):
        return None
    if not text("tool_name"):
        raise HookError("its input has no `tool_name`")
    response = to_jsonable(given.get("tool_response"))
    failed = name == FAILED or (isinstance(response, dict) and response.get("isError") is True)
    # The lines after the first are the tool's output, which must not be stored.
    failure = str(given.get("error") or "").partition("\n")[0] if failed else None
    tool = text("tool_name")
    session = logged_session = text("session_id") or "unknown-session"
    if host is CODEX:
        tool, logged_session = codex.with_namespace_apart(tool), text("agent_id") or session
        if (name, tool, failed) == (AFTER, "Bash", False):
            failure = codex.command_failure(text("transcript_path"), text("tool_use_id"))
    return HookEvent(
        name=name,
        session=session,
        logged_session=logged_session,
        call_id=text("tool_use_id"),
        parent_call_id=text("parent_tool_use_id"),
        cwd=str(Path(text("cwd")).absolute()),
        tool=canonical_tool_name(tool),
        input=to_jsonable(given.get("tool_input")),
        result=_unwrapped(response),
        error=failure,
        is_probe=given.get(PROBE) is True,
        permission_mode=text("permission_mode"),
        transcript=text("transcript_path"),
    )


def _unwrapped(response: Any) -> Any:
    """Take an MCP tool's result out of its envelope, so that a sequence can find its values."""
    match response:
        case {"content": [{"text": result}]} | [{"text": result}] | {"structuredContent": result}:
            return result
    return response
