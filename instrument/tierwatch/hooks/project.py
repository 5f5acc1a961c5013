"""Finds the project that an agent works in, and its manifest."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tierwatch.hooks.hosts import CODEX, HOSTS, Host, home
from tierwatch.hooks.options import variable
from tierwatch.hooks.state import HookState
from tierwatch.scripts.worktree import workspace_in_worktree

MANIFEST = "manifest.json"
_MANIFEST_KEYS = ("aos_compliant", "permitted_output_paths", "oracle_paths", "readable_paths")
_PROJECT_MARKERS = (".git", *(host.folder for host in HOSTS.values()))


def is_manifest(path: Path) -> bool:
    """Web apps and browser extensions have a manifest.json too, which says nothing of zones."""
    try:
        content = path.read_bytes()
    except PermissionError:
        return True  # Loading it will say what is wrong.
    except OSError:
        return False
    try:
        return any(key in json.loads(content) for key in _MANIFEST_KEYS)
    except (ValueError, TypeError, RecursionError):
        mentions_zones = any(key.encode() in content for key in _MANIFEST_KEYS)
        # An editor empties a file on the way to writing it, which must not lift the zones.
        return (mentions_zones or not content.strip()) and path.name == MANIFEST


def local_files(given: Path | None, root: Path) -> list[Path]:
    """The policy that was given, and the project's manifest."""
    found = [given and root / given, root / MANIFEST if _has_manifest(root) else None]
    return list(dict.fromkeys(filter(None, found)))


def find_root(start: Path) -> Path:
    return _nearest(start, _has_manifest) or _nearest(start, _is_project) or start


def session_root(host: Host, session: str, cwd: Path, state: HookState) -> Path:
    """The folder that zones are relative to, spelled as `cwd` spells it."""
    # Codex's events name the folder that the model chose for a command, which may be anywhere.
    # The hook itself starts in the session's folder.
    start = Path.cwd() if host is CODEX else cwd
    if stated := variable("WORKSPACE"):
        root = Path(stated).absolute()
    elif stated := os.environ.get(host.project_variable, ""):
        root = _nearest(Path(stated), _has_manifest) or Path(stated)
    elif (first := state.read("root", session)) and start.is_relative_to(first):
        # The root stays fixed, even if the agent makes a repository or manifest below it.
        root = Path(first)
    else:
        root = find_root(start)
        state.write(str(root), "root", session)
    real = os.path.realpath(root)
    return _nearest(cwd, lambda folder: os.path.realpath(folder) == real) or root


def call_workspace(project: Path, cwd: str, tool_input: Any) -> Path:
    """The project, or its folder in the worktree that the call works in."""
    named = tool_input.get("file_path") if isinstance(tool_input, dict) else None
    place = os.path.normpath(Path(cwd, named if isinstance(named, str) else ""))
    return workspace_in_worktree(Path(place), project)


def _nearest(start: Path, wanted: Callable[[Path], bool]) -> Path | None:
    return next(filter(wanted, (start, *start.parents)), None)


def _has_manifest(folder: Path) -> bool:
    return is_manifest(folder / MANIFEST)


def _is_project(folder: Path) -> bool:
    return folder != home() and any(os.path.lexists(folder / mark) for mark in _PROJECT_MARKERS)
