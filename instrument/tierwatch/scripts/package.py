"""The scripts of package.json, as npm, pnpm, Yarn and Bun run them."""

import json
import posixpath
import re
import shlex
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

from tierwatch.classifier.script_texts import Script, ScriptName
from tierwatch.scripts.files import Files, join
from tierwatch.scripts.shell import one_after_another

MAX_PACKAGES = 100
_MANIFEST = "package.json"
_LISTED_FOLDER = re.compile(r"""^\s*- *["']?([\w./*@-]+)""", re.MULTILINE)


def read(files: Files, name: ScriptName) -> Script | None:
    if (nearest := files.find(name.folder, [_MANIFEST], upward=True)) is None:
        return None
    folder, path = nearest
    scripts = _manifest(files, path).get("scripts")
    if not isinstance(scripts, dict) or not isinstance(scripts.get(name.name), str):
        return None
    before, after = (str(scripts.get(f"{when}{name.name}", "")) for when in ("pre", "post"))
    text = one_after_another([before, f'{scripts[name.name]} "$@"', after])
    return Script(text, path, folder, is_whole=True)


def read_packages(files: Files, name: ScriptName) -> Script | None:
    """`pnpm --filter web test` does what `cd apps/web && npm run test` does."""
    chosen = name.chosen.strip(".^").removeprefix("/")
    commands, is_exact = [], False
    for path in _package_manifests(files, name.folder):
        manifest, folder = _manifest(files, path), posixpath.dirname(path)
        package, scripts = str(manifest.get("name")), manifest.get("scripts")
        spellings = (package, package.rpartition("/")[2], posixpath.relpath(folder, name.folder))
        is_chosen = any(fnmatchcase(spelling, chosen) for spelling in spellings)
        if is_chosen and isinstance(scripts, dict) and name.name in scripts:
            run = shlex.join(["npm", "--prefix", spellings[2], "run", name.name, "--"])
            commands.append(f'{run} "$@"')
            is_exact = name.chosen == package
    path = join(name.folder, _MANIFEST)
    is_whole = is_exact and len(commands) == 1
    return Script("\n".join(commands), path, name.folder, is_whole) if commands else None


def _package_manifests(files: Files, folder: str) -> list[str]:
    listed = _manifest(files, join(folder, _MANIFEST)).get("workspaces")
    listed = listed.get("packages") if isinstance(listed, dict) else listed
    patterns = _LISTED_FOLDER.findall(files.read(join(folder, "pnpm-workspace.yaml")) or "")
    patterns += map(str, listed if isinstance(listed, list) else ())
    paths = (
        path
        for pattern in patterns[:MAX_PACKAGES]
        if not pattern.startswith("/") and ".." not in pattern and pattern.count("*") <= 3
        # `**` counts as one level here, which keeps the search out of node_modules.
        for path in files.matching(join(folder, f"{pattern}/{_MANIFEST}"))
    )
    return sorted({path for path in islice(paths, MAX_PACKAGES) if "/" in path})


def _manifest(files: Files, path: str) -> dict[str, Any]:
    try:
        manifest = json.loads(files.read(path) or "")
    except (ValueError, RecursionError):
        return {}
    return manifest if isinstance(manifest, dict) else {}
