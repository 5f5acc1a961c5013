"""Loads a policy file, with the catalog entries and the manifest that it names."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from tierwatch.policy.document import Document, Location, PolicyError, read_document
from tierwatch.policy.ineffective import without_effect
from tierwatch.policy.model import CatalogEntry, Policy, ToolPolicy, Zones
from tierwatch.policy.validation import complain, type_arguments, validate

__all__ = ["PolicyError", "load_policy", "policy_files"]

MANIFEST_VERSION = "aos_compliant"
_SECTIONS = Policy.model_fields.keys() - {"timezone", "production", "mode"}


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Return the whole policy, or raise a PolicyError that lists every problem."""
    document = _assemble(Path(path), [])
    type_arguments(document, "rules", "when")
    type_arguments(document, "profiles", "rules", "when")
    policy = validate(document, Policy)
    for location, problem in without_effect(policy) if policy else ():
        complain(document, location, problem)
    if policy is None or document.problems:
        raise PolicyError(document.problems)
    return policy


def policy_files(path: str | os.PathLike[str]) -> list[Path]:
    """The file and those that it includes, even broken or missing ones, which may get fixed."""
    files = [Path(path)]
    with suppress(PolicyError):
        _assemble(Path(path), files)
    return list(dict.fromkeys(files))


def _assemble(path: Path, files: list[Path]) -> Document:
    document = read_document(path)
    _refuse_empty(document, "To use the defaults, write {} in it")
    if isinstance(document.value, dict):
        document.value = {
            key: value
            for key, value in document.value.items()
            if key != "$schema" and not _is_bare_heading(key, value)
        }
        _wrap_lone_section(document)
        _include_catalog(document, files)
        _include_manifest(document, files)
    return document


def _is_bare_heading(key: str, value: Any) -> bool:
    """Whether this is a section heading whose content is all commented out."""
    return key in _SECTIONS and value in ("", None)


def _refuse_empty(document: Document, advice: str) -> None:
    """Refuse an empty file. Editors empty a file while saving it, which must lift no limit."""
    value = document.value
    only_headings = (
        isinstance(value, dict) and value and all(map(_is_bare_heading, value, value.values()))
    )
    if value is None or only_headings:
        document.report((), f"the file is empty, or has only comments and headings. {advice}")
        raise PolicyError(document.problems)


def _wrap_lone_section(document: Document) -> None:
    keys = document.value.keys()
    if keys & Policy.model_fields.keys():
        return
    prefix: Location
    if keys & CatalogEntry.model_fields.keys():
        prefix, document.value = ("catalog", 0), {"catalog": [document.value]}
    elif keys & ToolPolicy.model_fields.keys():
        prefix, document.value = ("tool_policy",), {"tool_policy": document.value}
    elif keys & {MANIFEST_VERSION, *Zones.model_fields}:
        prefix, document.value = ("zones",), {"zones": _zones_of(document)}
    else:
        return
    document.adopt_places(document, prefix)


def _zones_of(manifest: Document) -> dict[str, Any]:
    if not isinstance(manifest.value, dict):
        manifest.report((), "a manifest holds keys and values")
        return {}
    return {key: value for key, value in manifest.value.items() if key != MANIFEST_VERSION}


def _include(document: Document, at: Location, name: Any, files: list[Path]) -> Document | None:
    if not isinstance(name, str) or not name or "\0" in name:
        complain(document, at, "expected the path of a file")
        return None
    files.append(path := document.path.parent / name)
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on a name that is too long
        complain(document, at, f"there is no file {path}")
        return None
    try:
        included = read_document(path)
        _refuse_empty(included, f"Fill it in, or take it out of {document.path.name}")
    except PolicyError as error:
        document.problems += error.problems
        return None
    return included


def _include_catalog(document: Document, files: list[Path]) -> None:
    catalog = document.value.get("catalog")
    for index, name in enumerate(catalog if isinstance(catalog, list) else ()):
        if isinstance(name, str):
            entry = _include(document, ("catalog", index), name, files)
            # A placeholder keeps the numbers of later entries, and causes no second error.
            document.value["catalog"][index] = entry.value if entry else {"server_id": name}
            if entry:
                document.problems += entry.problems
                document.adopt_places(entry, ("catalog", index))


def _include_manifest(document: Document, files: list[Path]) -> None:
    zones = document.value.get("zones") or {}
    if not isinstance(zones, dict):
        return
    for holder, at in ((document.value, ("manifest",)), (zones, ("zones", "manifest"))):
        if "manifest" in holder and (
            manifest := _include(document, at, holder.pop("manifest"), files)
        ):
            included = _zones_of(manifest)
            for key in included.keys() & zones.keys():
                complain(document, ("zones", key), f"is also given in {manifest.path}")
            zones.update(included)
            document.value["zones"] = zones
            document.problems += manifest.problems
            document.adopt_places(manifest, ("zones",))
