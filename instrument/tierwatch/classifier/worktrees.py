"""Recognises another worktree of the workspace's repository, by where tools put worktrees.

The classifier reads no files, so it must be told of a worktree in any other place.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from tierwatch.classifier.regex import lazy_regex

_IN_WORKTREE = lazy_regex(r"(.+?)(?:/\.claude/|/\.|\.|__)worktrees/")
_IN_CONDUCTOR = lazy_regex(r"~/conductor/workspaces/[^/]+(?=/)")


@lru_cache(maxsize=64)
def worktrees_of(workspace: str, may_be_project: Callable[[str], bool]) -> re.Pattern[str]:
    """Matches the start of a path in one. All paths have the home directory as `~`."""
    if siblings := _IN_CONDUCTOR.match(workspace):
        return re.compile(re.escape(siblings[0]) + "/.")
    inside = _IN_WORKTREE.match(workspace)
    main = inside[1] if inside and may_be_project(inside[1]) else workspace
    parent, _, name = map(re.escape, main.rpartition("/"))
    return re.compile(
        rf"{parent}/{name}(/|$|[._-]+(worktrees?|wt)[/-].)"
        rf"|({parent}|~|~/\.\w+)/\.?(worktrees|wt)/{name}[/-]."
        rf"|~/\.codex/worktrees/[^/]+/{name}(/|$)"
    )
