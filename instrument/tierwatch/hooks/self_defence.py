"""Refuses writes to the files that decide whether, and how, the hook runs."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from tierwatch.decision.checks.path_patterns import overlap
from tierwatch.decision.checks.refusal import Code, Refusal
from tierwatch.hooks.hosts import HOSTS, MANAGED_FOLDERS, home


def tampering(
    writes: Iterable[str], root: Path, project: Path, own_files: Iterable[Path]
) -> Iterator[Refusal]:
    """Refuse writes to the hook's setup. `own_files` are its policies and its state on disk.

    Paths are relative to `root`, which is the project or one of its worktrees.
    """
    # Formatters write to `.`, so a write to the project, the home or a parent is not refused.
    wide = {str(each) for top in (root, project, home()) for each in (top, *top.parents)}
    guarded: set[str] = set()
    for path in writes:
        guarded = guarded or {
            s for file in (*_guarded_paths(root, project), *own_files) for s in _spellings(file)
        }
        written = _spellings(root / os.path.expanduser(path))  # noqa: PTH111 - never raises
        if written.isdisjoint(wide) and any(
            overlap(file.split("/"), each.split("/")) for file in guarded for each in written
        ):
            reason = f"{path} sets this agent's own limits, so only a person may change it."
            yield Refusal(Code.ZONE, reason)


def _guarded_paths(root: Path, project: Path) -> Iterator[Path]:
    for host in HOSTS.values():
        yield from host.settings_files(root)
        yield from host.settings_files(project)
    yield from map(Path, MANAGED_FOLDERS)
    yield Path(__file__).parents[1]
    if sys.prefix != sys.base_prefix:
        yield Path(sys.prefix)


def _spellings(path: Path) -> set[str]:
    text = str(path).replace("\0", "")
    return {os.path.normpath(text), os.path.realpath(text)}
