"""Makes one call of a patch that Codex's model sends through the shell.

For `apply_patch <<'EOF' ... EOF`, Codex sends the hook three events:
1. PreToolUse for `Bash`, under the id that Codex's log uses too. The hook decides this call.
2. PreToolUse for `apply_patch`, under a new id. It tells nothing new, so it is dropped.
3. PostToolUse for `apply_patch`. It becomes the missing PostToolUse of the `Bash` call.
"""

import re

from tierwatch.hooks.events import HookEvent
from tierwatch.hooks.hosts import AFTER, ASKING, BEFORE
from tierwatch.hooks.state import HookState

_PATCH_TOOL, _SHELL_TOOL = "apply_patch", "Bash"
_COMMAND = (
    r"(?s)(\s*(?:cd [^\n&;|=]+ && )?apply_patch *<< *['\"]?\w+['\"]?\n)"
    r"(\*\*\* Begin Patch\n.*\*\*\* End Patch)(\n\w+\s*)"
)


def split_patch_command(command: str) -> tuple[str, ...] | None:
    """The text before the patch, the patch and the text after it, if the command does no more."""
    parts = re.fullmatch(_COMMAND, command) if _PATCH_TOOL in command else None
    return parts.groups() if parts else None


def as_part_of_command(event: HookEvent, state: HookState) -> HookEvent | None:
    """The event to handle in place of this one. A patch in any other form stays its own call."""
    text = event.input.get("command") if isinstance(event.input, dict) else None
    if not isinstance(text, str):
        return event
    if (event.name, event.tool) == (BEFORE, _SHELL_TOOL):
        if parts := split_patch_command(text):
            # Only the text around the patch is saved, since the patch may hold secrets.
            start, patch, end = parts
            state.write([event.call_id, start, end], "patch", event.session, patch)
        return event
    if event.tool != _PATCH_TOOL or not (saved := state.read("patch", event.session, text)):
        return event
    call_id, start, end = saved
    # A permission request has no ids.
    if event.name != ASKING and event.parent_call_id != call_id:
        return event
    if event.name == BEFORE:
        return None
    if event.name == AFTER:
        state.take("patch", event.session, text)
    return event._replace(tool=_SHELL_TOOL, call_id=call_id, input={"command": start + text + end})
