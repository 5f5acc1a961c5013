"""Reads, writes and deletions, judged by where the path leads."""

import posixpath
import re
from fnmatch import fnmatchcase
from functools import cache

from ahocorasick import Automaton

from tierwatch.classifier.findings import Findings, LimitError
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.rule_data import word_lists
from tierwatch.classifier.script_texts import ScriptName
from tierwatch.classifier.worktrees import worktrees_of
from tierwatch.vocabulary import Operation

MAX_PATH_CHARS = 4096
# Stands for a path that only shows when the call runs.
UNKNOWN_PATH = "$PATH_AT_RUN_TIME"

_FS_READ = Operation.FS_READ
_DRIVE = lazy_regex(r"[A-Za-z]:[\\/]")
_ANY_DRIVE = lazy_regex(r"/([A-Za-z])/|([A-Za-z]):/")
_HOME = lazy_regex(r"(?:~[\w.-]*|/root|/home/[^/]+|(?:[A-Za-z]:)?/Users/[^/]+)(?=/|$)")
_AGENT_MEMORY = lazy_regex(r"~/\.claude/projects/[^/]+/memory(/|$)")
_IN_SOME_PROJECT = lazy_regex(
    r"~/(?!\.|(?:library|appdata|applications|bin)/)[^/]+/|~/\.codex/worktrees/"
    r"|/(?:app|code|src|repo|work|workspaces?|projects?|builds?|testbed|github/workspace)/"
)
# The kernel's settings, and folders of source code such as `src/credentials`.
_NOT_A_CREDENTIAL = lazy_regex(
    r"^/proc/sys/|^\./([\w-]+/)*(src|packages|internal|pkg|crates)/([\w-]+/)?(credentials|\w+-token)$"
)
_PATCHED = lazy_regex(
    r"^[ \t]*\*\*\* (?P<verb>Add File|Update File|Delete File|Move to): *(?P<named>.+)"
    r"|^--- (?:a/)?(?P<old>[^\t\n]++).*+\n\+\+\+ (?:b/)?(?P<new>[^\t\n]+)"
    r"|^(?:rename|copy) (?:from|to) (?P<moved>.+)",
    re.MULTILINE,
)


def locate(found: Findings, path: str) -> str:
    """The normal form of a path: relative when it is inside the workspace."""
    found.spend()
    if len(path) > MAX_PATH_CHARS:
        raise LimitError
    path = to_posix(path.removeprefix("file://"))
    if found.workspace[1:2] == ":" and (drive := _ANY_DRIVE.match(path)):
        # Git Bash writes `C:/src` as `/c/src`, and a drive's letter has no case.
        letter = drive[1] or drive[2]
        same = letter.lower() == found.workspace[0].lower()
        path = f"{found.workspace[0] if same else letter}:/{path[drive.end() :]}"
    if found.directory and not _is_rooted(path):
        path = posixpath.join(found.directory, path)
    if _is_unknown(path):
        return path
    if path.startswith("~"):
        home, _, rest = path.partition("/")
        known_home = _HOME.match(found.workspace) if home == "~" else None
        rest = posixpath.normpath(rest.lstrip("/"))
        if not known_home or not f"{known_home[0]}/{rest}/".startswith(found.workspace + "/"):
            return home if rest == "." else f"{home}/{rest}"
        path = f"{known_home[0]}/{rest}"
    if not found.workspace or found.elsewhere:
        return _normalise(path)
    if not _is_rooted(path):
        path = f"{found.workspace}/{path}"
    path = _normalise(path)
    # Windows ignores case.
    if path[1:2] == ":" and path.lower().startswith(found.workspace.lower()):
        path = found.workspace + path[len(found.workspace) :]
    return "." if path == found.workspace else path.removeprefix(found.workspace.rstrip("/") + "/")


def _normalise(path: str) -> str:
    """Resolve `.` and `..`, which cannot lead above a drive."""
    if path[1:3] == ":/":
        return path[:2] + _normalise(path[2:])
    return posixpath.normpath(path).replace("//", "/")


def to_posix(path: str) -> str:
    return path.replace("\\", "/") if "\\" in path and _DRIVE.match(path) else path


def read(found: Findings, path: str, subject: str, *, contents: bool = True) -> None:
    path = locate(found, path)
    if _is_stream(path):
        return
    if not found.elsewhere:
        found.reads.add(path)
    found.operations.add(_FS_READ)
    if contents:
        found.viewed.append(path)
    kind = "names" if not contents else "secret" if holds_secrets(path) else "read"
    # A project's own .npmrc is usually committed and holds no token, so a person may allow this.
    if kind == "secret" and path.endswith(".npmrc") and not _is_outside(found, path):
        kind = "expose"
    found.add(kind, f"file:{path}", subject)


def write(found: Findings, path: str, subject: str) -> None:
    path = locate(found, path)
    if _is_stream(path):
        return
    groups = _groups(_comparable(path))
    if "disks" in groups:
        kind = "wipe"
    elif "access" in groups:
        kind = "admin"
    elif _is_unknown(path):
        kind = "anywhere"
    elif "hooks" in groups:
        kind = "host"
    elif _is_outside(found, path):
        kind = "edit" if _may_be_in_project(found, path) else "host"
        kind = "scratch" if _is_scratch(found, path) else kind
    else:
        kind = "edit"
    _change(found, kind, path, subject)


def delete(found: Findings, path: str, subject: str, *, recursive: bool = False) -> None:
    path = locate(found, path)
    groups = _groups(_comparable(path.removesuffix("/*") or "/"))
    bulk = recursive or "*" in path
    if bulk and "vital" in groups:
        kind = "wipe"
    elif "access" in groups or (
        "system" in groups and groups.isdisjoint(("disposable", "scratch"))
    ):
        kind = "damage"
    elif _is_outside(found, path):
        kind = "remove_scratch" if not bulk and _is_scratch(found, path) else "erase"
    else:
        kind = "discard" if bulk else "remove"
    _change(found, kind, path, subject)


def patch(found: Findings, text: str, subject: str) -> bool:
    """Judge the files that a unified diff or an `apply_patch` envelope names, if it names any."""
    named = False
    for header in _PATCHED.finditer(text):
        deleted = header["verb"] == "Delete File" or (header["new"] or "").strip() == "/dev/null"
        for path in filter(None, header.group("named", "old", "new", "moved")):
            if (path := path.strip()) != "/dev/null":
                (delete if deleted else write)(found, path, subject)
                named = True
    return named


def holds_secrets(path: str) -> bool:
    name = _comparable(path)
    if "secrets" in (groups := _groups(name)):
        return "not_secrets" not in groups and not _NOT_A_CREDENTIAL.search(name)
    last = name.rpartition("/")[2]
    return last.lstrip("*")[:2] == ".e" and fnmatchcase(".env", last)


def may_be_workspace(folder: str) -> bool:
    groups = _groups(_comparable(posixpath.normpath(folder)))
    return groups.isdisjoint(("vital", "system", "secrets"))


def is_inside(found: Findings, path: str) -> bool:
    return not _is_outside(found, locate(found, path))


def _is_scratch(found: Findings, path: str) -> bool:
    """Whether a path outside the workspace is temporary, an agent's own notes, or in a worktree."""
    if found.elsewhere or _is_unknown(path):
        return False
    name = _comparable(path)
    if "scratch" in _groups(name) or _AGENT_MEMORY.match(name):
        return True
    if not found.workspace:
        return False
    if worktrees_of(_comparable(found.workspace), may_be_workspace).match(name):
        return True
    is_known = found.scripts is not None and found.scripts.get(ScriptName("worktree", ".", path))
    found.used_files |= bool(is_known)
    return bool(is_known)


def _may_be_in_project(found: Findings, path: str) -> bool:
    """With no workspace to go by, a file in a folder where people keep projects counts as in it."""
    if not found.project_is_unknown or found.elsewhere:
        return False
    name = _comparable(path)
    return bool(_IN_SOME_PROJECT.match(name)) and "secrets" not in _groups(name)


def _change(found: Findings, kind: str, path: str, subject: str) -> None:
    if not found.elsewhere:
        found.writes.add(path)
    found.add(kind, f"file:{path}", subject)


def _is_rooted(path: str) -> bool:
    return path.startswith(("/", "~", "$", "`")) or path[1:3] in (":/", ":")


def _is_unknown(path: str) -> bool:
    return "$" in path or "`" in path


def _is_outside(found: Findings, path: str) -> bool:
    is_above = f"{path}/".startswith("../")
    return bool(found.elsewhere) or _is_rooted(path) or _is_unknown(path) or is_above


def _comparable(path: str) -> str:
    """Lower case, with any home as `~` and `./` before a relative path, as the data has them."""
    if home := _HOME.match(path):
        return "~" + path[home.end() :].lower()
    return path.lower() if _is_rooted(path) else "./" + path.lower()


def _is_stream(path: str) -> bool:
    return path.startswith("/") and "streams" in _groups(path) and not _is_unknown(path)


def _groups(name: str) -> set[str]:
    """The lists in paths.toml that have a pattern for the name."""
    groups: set[str] = set()
    for _, listed_in in _patterns().iter(f"\0{name.replace(chr(0), ' ')}\0"):
        groups.update(listed_in)
    return groups


@cache
def _patterns() -> Automaton:
    """Match all patterns of paths.toml in one pass. A NUL marks the start or end of a name."""
    patterns = Automaton()
    for group, listed in word_lists("paths.toml").items():
        for pattern in listed.split():
            text = f"\0{pattern}\0".removeprefix("\0*").removesuffix("*\0")
            patterns.add_word(text, (*patterns.get(text, ()), group))
    patterns.make_automaton()
    return patterns
