"""Names the repository that a workspace is in. Only the agent's own machine can tell."""

import re
from pathlib import Path

from tierwatch.scripts.worktree import git_folder

_REMOTE = re.compile(
    r'^\s*\[remote "(?P<name>[^"]*)"\][^\[]*?^\s*url\s*=\s*(?P<url>\S+)', re.MULTILINE
)
# Matches `https://user:token@host/path` and `git@host:path`, and leaves the credentials out.
_HOSTED = re.compile(r"(?:\w+://(?:[^/]*@)?[^/]+/|[^/:]+:(?!//))/?(?P<path>.+?)(?:\.git)?/?")


def repository_of(workspace: str) -> str:
    """A name such as `acme/site`, from the git remote. With no remote, it is the folder's path."""
    if not workspace:
        return ""
    start = Path(workspace)
    for folder in (start, *start.parents):
        try:
            config = (git_folder(folder) / "config").read_text(errors="replace")
        except (OSError, ValueError):
            continue
        urls = {remote["name"]: remote["url"] for remote in _REMOTE.finditer(config)}
        hosted = _HOSTED.fullmatch(urls.get("origin") or next(iter(urls.values()), ""))
        return hosted["path"] if hosted else str(folder)
    return workspace
