"""The coding agents that can run the hook, and the ids that their calls get."""

import os
from pathlib import Path
from typing import NamedTuple

from tierwatch.digests import digest

BEFORE, ASKING = "PreToolUse", "PermissionRequest"
AFTER, FAILED = "PostToolUse", "PostToolUseFailure"
USER_PROMPT = "UserPromptSubmit"
# An administrator's settings for the hosts are in these folders.
MANAGED_FOLDERS = ("/etc/claude-code", "/etc/codex", "/Library/Application Support/ClaudeCode")


class Host(NamedTuple):
    name: str
    # The host's settings are in this folder of a project or home. The variable moves the latter.
    folder: str
    folder_variable: str
    # The file that the hook is installed in, and others that can switch it off.
    hooks_file: str
    other_files: tuple[str, ...]
    events: tuple[str, ...]
    # This variable names the project, even after the agent's shell has changed folder.
    project_variable: str = ""

    def settings_folder(self, project: Path | None) -> Path:
        """The project's settings folder, or the user's if no project is given."""
        if project is not None:
            return project / self.folder
        return Path(os.environ.get(self.folder_variable) or home() / self.folder)

    def settings_files(self, project: Path) -> list[Path]:
        """The settings files, from the lowest precedence to the highest."""
        folders = self.settings_folder(None), self.settings_folder(project)
        names = self.hooks_file, *self.other_files
        return list(dict.fromkeys(folder / name for folder in folders for name in names))


CLAUDE_CODE = Host(
    "claude-code",
    ".claude",
    "CLAUDE_CONFIG_DIR",
    "settings.json",
    ("settings.local.json",),
    (BEFORE, ASKING, AFTER, FAILED, USER_PROMPT),
    "CLAUDE_PROJECT_DIR",
)
CODEX = Host(
    "codex",
    ".codex",
    "CODEX_HOME",
    "hooks.json",
    ("config.toml",),
    (BEFORE, ASKING, AFTER, USER_PROMPT),
)
HOSTS = {host.name: host for host in (CLAUDE_CODE, CODEX)}


def home() -> Path:
    # Path.home raises for a user who has none, as in many containers.
    return Path(os.path.expanduser("~"))  # noqa: PTH111


def derived_ids(host: Host, session: str, key: str) -> tuple[int, int]:
    """A trace id and a span id on which the hook and the host's own log agree.

    With a call id as the key, the trace holds all the calls that were given that id. With no key,
    it holds the session's token usage, under a span in which the hook names the user.
    """
    trace_id = int(digest([host.name, session, key]), 16)
    return trace_id, trace_id >> 64 | 1
