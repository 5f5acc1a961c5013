"""The real calls inside Codex's `exec` tool, whose input is JavaScript.

For `await tools.exec_command({cmd: "git push"})`, the script's text shows one shell call. Newer
releases also write an *item* for each call that really ran. An item has the call's own id, and
the values that the script computed, so it replaces the call that was read from the text.
"""

from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from tierwatch.classifier.findings import Findings, LimitError
from tierwatch.classifier.production import DEFAULT_MARKS, Production
from tierwatch.vocabulary import Outcome
from tierwatch_cli.transcripts.records import object_at, text_at

NamedInput = tuple[str, Any]

_PRODUCTION = Production(DEFAULT_MARKS)
_ITEM_OUTCOMES = {"completed": Outcome.OK, "failed": Outcome.ERROR, "declined": Outcome.BLOCKED}


def calls_in_script(code: str) -> list[NamedInput]:
    """A script in which no call can be made out stands for itself."""
    from tierwatch.classifier.code import javascript

    calls: list[NamedInput] = []

    def note(tool: str, given: Any) -> None:
        calls.append(_as_hook_sees(tool, given))

    found = Findings(_PRODUCTION, "", "")
    with suppress(LimitError, RecursionError):
        javascript.judge(found, code, "`exec`", lambda _: None, note)
        if calls and not any(part.opaque for part in found.parts):
            return calls
    return [("exec", code)]


def call_of_item(item: dict[str, Any]) -> NamedInput | None:
    match item:
        case {"type": "CommandExecution", "command": [*_, "-lc" | "-c", str(command)]}:
            return "Bash", {"command": command}
        case {"type": "CommandExecution", "command": command}:
            return "shell", {"command": command}
        case {"type": "FileChange", "changes": dict(changes)}:
            return "apply_patch", {"command": _patch_headings(changes)}
        case {"type": "McpToolCall", "server": str(server), "tool": str(tool)}:
            return f"mcp__{server}__{tool}".replace("-", "_"), item.get("arguments")
    return None


def folder_of_item(item: dict[str, Any]) -> str:
    folder = text_at(item, "cwd")
    if folder.startswith("file://"):
        folder = unquote(folder.removeprefix("file://"))
    return folder[1:] if folder[2:3] == ":" else folder  # A Windows path is written `/C:/src`.


def outcome_of_item(item: dict[str, Any]) -> Outcome:
    return _ITEM_OUTCOMES.get(text_at(item, "status"), Outcome.UNKNOWN)


def _as_hook_sees(tool: str, given: Any) -> NamedInput:
    match tool, given:
        case "exec_command", {"cmd": str(command)}:
            folder = {"workdir": given["workdir"]} if "workdir" in given else {}
            return "Bash", {"command": command} | folder
        case "apply_patch", str(patch):
            return tool, {"command": patch}
    return tool, given


def _patch_headings(changes: dict[str, Any]) -> str:
    lines = []
    for path in changes:
        change = object_at(changes, path)
        lines.append(f"*** {text_at(change, 'type').title() or 'Update'} File: {path}")
        if moved := text_at(change, "move_path"):
            lines.append(f"*** Move to: {moved}")
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
