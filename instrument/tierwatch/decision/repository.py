"""Finds a workspace's repository and its worktrees. Only the agent's own machine can tell."""

import os
import re
from pathlib import Path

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
            config = (_git_folder(folder) / "config").read_text(errors="replace")
        except (OSError, ValueError):
            continue
        urls = {remote["name"]: remote["url"] for remote in _REMOTE.finditer(config)}
        hosted = _HOSTED.fullmatch(urls.get("origin") or next(iter(urls.values()), ""))
        return hosted["path"] if hosted else str(folder)
    return workspace


def workspace_in_worktree(path: Path, workspace: Path) -> Path:
    """The workspace's own folder in the checkout that holds `path`, if that is of its repository.

    Example: `/shop` has a worktree `/shop-fix`. For the workspace `/shop/api` and the path
    `/shop-fix/api/app.py`, it is `/shop-fix/api`. For any other path, it is the workspace.
    """
    top = _checkout_of(path)
    if top is None or (own_top := _checkout_of(workspace)) is None or top == own_top:
        return workspace
    try:
        is_worktree = _git_folder(top).samefile(_git_folder(own_top)) and not top.samefile(own_top)
    except (OSError, ValueError):
        return workspace
    return top / workspace.relative_to(own_top) if is_worktree else workspace


def _checkout_of(path: Path) -> Path | None:
    return next((each for each in (path, *path.parents) if os.path.lexists(each / ".git")), None)


def _git_folder(folder: Path) -> Path:
    """In a worktree or a submodule, `.git` is a file that points to the real folder."""
    git = folder / ".git"
    if git.is_file():
        git = folder / git.read_text().removeprefix("gitdir:").strip()
    shared = git / "commondir"
    return git / shared.read_text().strip() if shared.is_file() else git
