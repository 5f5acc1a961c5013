"""Which paths a call may read and write."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tierwatch.classifier.result import Classification
from tierwatch.decision.checks.path_patterns import contains, overlap
from tierwatch.decision.checks.refusal import Code, Refusal
from tierwatch.scripts.worktree import workspace_in_worktree

if TYPE_CHECKING:
    from tierwatch.policy.model import Zones

_ALWAYS_OPEN = ("/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr")


def zone_refusals(call: Classification, zones: Zones, workspace: str) -> Iterator[Refusal]:
    def parts(path: str) -> list[str]:
        # An unknown workspace gets a made-up root, which is deep enough for `..` to leave it.
        root = workspace or "/\0" * 32
        anchored = path if path.startswith("~") else posixpath.join(root, path)
        normal = posixpath.normpath(anchored).rstrip("/")
        # Claude Code keeps its worktrees in the project. Zones mean each one's own folders.
        worktrees = f"{root.rstrip('/')}/.claude/worktrees/"
        if normal.startswith(worktrees) and (inner := normal[len(worktrees) :].partition("/")[2]):
            normal = posixpath.join(root, inner)
        return normal.split("/")

    def inside(path: str, folders: Iterable[str]) -> bool:
        knowable = "$" not in path and "`" not in path
        return path in _ALWAYS_OPEN or (
            knowable and any(contains(parts(folder), parts(path)) for folder in folders)
        )

    permitted = ", ".join(zones.permitted_output_paths) or "no path"
    for path in call.writes:
        if any(overlap(parts(oracle), parts(path)) for oracle in zones.oracle_paths):
            yield Refusal(Code.ZONE, f"{path} is read-only (an oracle path). Leave it as it is.")
        elif not inside(path, zones.permitted_output_paths):
            yield Refusal(Code.ZONE, f"{path} may not be written. Write only to {permitted}.")

    if zones.readable_paths is not None:
        readable = (*zones.readable_paths, *zones.oracle_paths, *zones.permitted_output_paths)
        for path in call.reads:
            if not inside(path, readable):
                yield Refusal(
                    Code.ZONE, f"{path} may not be read. Read only {', '.join(readable)}."
                )


def likely_workspace(call: Classification, zones: Zones) -> str:
    """Guess the workspace of a span that names none: a folder that puts its paths in a zone."""
    folders = (*zones.oracle_paths, *zones.permitted_output_paths, *(zones.readable_paths or ()))
    for folder in map(posixpath.normpath, folders):
        for path in (*call.writes, *call.reads):
            if path.startswith("/") and not folder.startswith(("/", "~")):
                if folder == ".":
                    return "/"
                above, found, _ = f"{path}/".rpartition(f"/{folder.partition('/')[0]}/")
                if found:
                    return above or "/"
    return ""


def follow_links(call: Classification, workspace: str) -> Classification:
    """Add the paths that symbolic links and worktrees stand for, on the agent's own machine."""
    root = os.path.realpath(workspace)

    def real(path: str) -> str:
        if path.startswith("~") or path in _ALWAYS_OPEN or "\0" in path:
            return path
        return os.path.realpath(posixpath.join(root, path)).removeprefix(f"{root}/")

    def in_own_checkout(path: str) -> str:
        """An oracle path is one in every worktree of the repository."""
        whole = Path(root, path)
        other = workspace_in_worktree(whole, Path(root))
        is_in_other = other != Path(root) and other in whole.parents
        return str(whole.relative_to(other)) if is_in_other else path

    writes = [*map(real, call.writes)]
    return with_paths(call, map(real, call.reads), [*writes, *map(in_own_checkout, writes)])


def with_paths(call: Classification, reads: Iterable[str], writes: Iterable[str]) -> Classification:
    return replace(
        call,
        reads=tuple(sorted({*call.reads, *reads})),
        writes=tuple(sorted({*call.writes, *writes})),
    )
