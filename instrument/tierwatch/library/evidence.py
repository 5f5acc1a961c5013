"""Checks the evidence of a run: the files that it promised to produce."""

import hashlib
from pathlib import Path

from tierwatch.digests import digest


def check_evidence(paths: list[str], workspace: str) -> tuple[dict[str, str], list[str]]:
    """The digest of each path that has content, and the paths that are absent or empty."""
    digests = {path: _content_digest(Path(workspace, path)) for path in paths}
    found = {path: value for path, value in digests.items() if value is not None}
    return found, [path for path in digests if path not in found]


def _content_digest(path: Path) -> str | None:
    try:
        if not path.is_dir():
            return _file_digest(path)
        files = {str(file.relative_to(path)): _file_digest(file) for file in path.rglob("*")}
    except (OSError, ValueError):
        return None
    return digest(files) if any(files.values()) else None


def _file_digest(path: Path) -> str | None:
    if not path.is_file() or not path.stat().st_size:
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
