"""Finds the other worktrees of a workspace's repository, from git's own files."""

import os
from pathlib import Path

from tierwatch.classifier.script_texts import Script, ScriptName


def read(workspace: str, name: ScriptName) -> Script | None:
    """A script with no text, if the path `name.name` lies in another worktree."""
    try:
        own, path = Path(workspace).resolve(), Path(name.name).expanduser().resolve()
    except (OSError, RuntimeError, ValueError):
        return None
    return None if workspace_in_worktree(path, own) == own else Script("", ".git", ".", True)


def workspace_in_worktree(path: Path, workspace: Path) -> Path:
    """The workspace's own folder in the checkout that holds `path`, if that is of its repository.

    Example: `/shop` has a worktree `/shop-fix`. For the workspace `/shop/api` and the path
    `/shop-fix/api/app.py`, it is `/shop-fix/api`. For any other path, it is the workspace.
    """
    top = _checkout_of(path)
    if top is None or (own_top := _checkout_of(workspace)) is None or top == own_top:
        return workspace
    try:
        is_worktree = git_folder(top).samefile(git_folder(own_top)) and not top.samefile(own_top)
    except (OSError, ValueError):
        return workspace
    return top / workspace.relative_to(own_top) if is_worktree else workspace


def _checkout_of(path: Path) -> Path | None:
    return next((each for each in (path, *path.parents) if os.path.lexists(each / ".git")), None)


def git_folder(folder: Path) -> Path:
    """In a worktree or a submodule, `.git` is a file that points to the real folder."""
    git = folder / ".git"
    if git.is_file():
        git = folder / git.read_text().removeprefix("gitdir:").strip()
    shared = git / "commondir"
    return git / shared.read_text().strip() if shared.is_file() else git
