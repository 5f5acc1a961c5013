"""Lays out a policy's zones."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tierwatch.decision.checks.path_patterns import contains, fixed_depth, overlap
from tierwatch.policy.model import Zones
from tierwatch.sandbox.layout import Layout, PathAccess, SandboxError, real

_MOST_LINKS = 40


def open_zones(layout: Layout, zones: Zones, workspace: Path, homes: Iterable[Path]) -> None:
    """Grant the access that the zones allow. `protect` then makes the oracle paths read-only."""
    layout[workspace] = PathAccess.READ
    if zones.readable_paths is not None:
        for folder in (*homes, workspace):
            layout[folder] = PathAccess.HIDDEN
        for path in matches([*zones.readable_paths, *zones.oracle_paths], workspace):
            # A link that an earlier run left must not open up the place that it leads to.
            if real(path) == path:
                layout[path] = PathAccess.READ
    oracles = [_anchored(pattern, workspace) for pattern in zones.oracle_paths]
    for pattern in zones.permitted_output_paths:
        _permit(layout, pattern, workspace, oracles)
    for pattern, oracle in zip(zones.oracle_paths, oracles, strict=True):
        if glob.has_magic(pattern) and _may_be_created(layout, oracle):
            layout.notices.append(
                f"the oracle path {pattern} holds only for what exists now. "
                "A new match is reported afterwards."
            )


def protect(layout: Layout, paths: Iterable[Path]) -> None:
    """Make these read-only, under every name that they have."""
    pending, seen, linked = list(paths), set(), set()
    while pending:
        stated = pending.pop()
        _refuse_replaceable_links(layout, stated)
        if (path := real(stated)) in seen:
            continue
        seen.add(path)
        layout.reserve(path)
        layout.restrict(path, PathAccess.READ)
        for file in _files(path):
            if file.is_symlink():
                pending.append(file)
            elif (found := file.stat()).st_nlink > 1:
                linked.add((found.st_dev, found.st_ino))
    for folder in layout.paths_with(PathAccess.WRITE) if linked else ():
        for file in _files(folder):
            if ((found := file.lstat()).st_dev, found.st_ino) in linked:
                layout.restrict(file, PathAccess.READ)


def matches(patterns: Iterable[str], workspace: Path) -> set[Path]:
    """A path without wildcards counts even if it does not exist."""
    found = set()
    for pattern in patterns:
        stated = _whole_folder(pattern)
        if os.path.lexists(path := _anchored(stated, workspace)) or not glob.has_magic(stated):
            found.add(path)
        found.update(_existing(stated, workspace))
    return found


def _existing(pattern: str, workspace: Path) -> Iterator[Path]:
    """Yield the paths that match. glob's own `**` follows links, and never ends if they loop."""
    parts = os.path.expanduser(pattern).split("/")  # noqa: PTH111
    fixed = fixed_depth(parts)
    start = "/".join(fixed) or ("/" if fixed else ".")
    for name in glob.glob(start, root_dir=workspace, include_hidden=True):  # noqa: PTH207
        top = _anchored(name, workspace)
        if fixed == parts:
            yield top
            continue
        for folder, folders, files in os.walk(top):
            below = Path(folder).relative_to(top).parts
            hits = {n for n in (*folders, *files) if contains(parts[len(fixed) :], [*below, n])}
            yield from (Path(folder, hit) for hit in hits)
            folders[:] = set(folders) - hits


def _permit(layout: Layout, pattern: str, workspace: Path, oracles: list[Path]) -> None:
    if not (paths := matches([pattern], workspace)):
        layout.notices.append(f"{pattern} matches nothing, so it permits nothing. Name a folder.")
    for path in sorted(paths):
        if real(path) != path:
            layout.notices.append(
                f"{path} leads through a link. Permit {real(path)} to write there."
            )
        elif not any(contains(oracle.parts, path.parts) for oracle in oracles):
            if not path.exists():
                is_file = path.suffix and pattern.endswith(path.name)
                layout.create_output(path, is_folder=not is_file)
            layout.permit(path)


def _anchored(pattern: str, workspace: Path) -> Path:
    head, _, rest = pattern.partition("/")
    if head == "~":
        workspace, pattern = real(Path.home()), rest
    return Path(os.path.normpath(workspace / pattern))


def _whole_folder(pattern: str) -> str:
    """`reports/*` and `reports/**` cover all that is in the folder, now or later."""
    parts = pattern.rstrip("/").split("/")
    while parts and set(parts[-1]) == {"*"}:
        parts.pop()
    return "/".join(parts) or ("/" if pattern.startswith("/") else ".")


def _may_be_created(layout: Layout, pattern: Path) -> bool:
    is_open_ended = glob.has_magic(_whole_folder(str(pattern)))
    fixed, writable = fixed_depth(pattern.parts), layout.paths_with(PathAccess.WRITE)
    return is_open_ended and any(overlap(fixed, path.parts) for path in writable)


def _refuse_replaceable_links(layout: Layout, path: Path, depth: int = 0) -> None:
    """No mount can cover a link, so one in a writable folder could be pointed elsewhere."""
    for step in (path, *path.parents):
        if depth < _MOST_LINKS and step.is_symlink():
            folder = real(step.parent)
            if layout[folder] is PathAccess.WRITE:
                raise SandboxError(
                    f"{step} must stay as it is, but it is a symbolic link in a writable folder. "
                    "Put the real file or folder there, or permit less."
                )
            _refuse_replaceable_links(layout, folder / step.readlink(), depth + 1)
            return _refuse_replaceable_links(layout, step.parent, depth + 1)
    return None


def _files(path: Path) -> Iterator[Path]:
    """Files and links, at or below a real path."""
    if path.is_file():
        yield path
    for folder, folders, names in os.walk(path):
        yield from (Path(folder, name) for name in names)
        yield from filter(Path.is_symlink, (Path(folder, name) for name in folders))
