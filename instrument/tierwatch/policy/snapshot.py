"""A policy as plain objects, which a hook can read back without importing pydantic or YAML."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from tierwatch.digests import text_digest
from tierwatch.policy.globs import Globs, ToolGlobs
from tierwatch.private_files import write_atomically
from tierwatch.vocabulary import ApprovalMode, Decision, Mode, Operation, Outcome, Tier

if TYPE_CHECKING:
    from tierwatch.policy.model import Policy

_BUILDERS: dict[str, Any] = {
    "section": lambda pairs: SimpleNamespace(**dict(pairs)),
    "dict": dict,
    "tuple": tuple,
    "Globs": Globs,
    "ToolGlobs": ToolGlobs,
    "timedelta": lambda seconds: timedelta(seconds=seconds),
    "Tier": Tier,
    "ApprovalMode": ApprovalMode,
    "Mode": Mode,
    "Operation": Operation,
    "Decision": Decision,
    "Outcome": Outcome,
}
# A snapshot made under another release of the model may lack attributes.
_MODEL = Path(__file__).with_name("model.py")


def dumps(policy: Policy) -> str:
    return json.dumps(_tagged(policy))


def loads(text: str) -> Policy:
    """An object with all the attributes of the policy, and none of pydantic's methods."""
    return cast("Policy", json.loads(text, object_hook=_built))


def save(policy: Policy, cache: Path, sources: dict[str, str] | None = None) -> None:
    """Write a snapshot that only this user can read, all at once."""
    cache.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    stamps = _stamps([_MODEL]) | (sources or {})
    body = dumps(policy)
    write_atomically(cache, f"{json.dumps(stamps)}\n{body}\n{text_digest(body)}")


def load(cache: Path, source: Path = _MODEL) -> Policy | None:
    """The saved policy, unless it is absent, damaged, outdated or not made from `source`."""
    try:
        header, body, checksum = cache.read_text().split("\n")
        if checksum != text_digest(body):
            return None
        stamps = json.loads(header)
        if {str(source), str(_MODEL)} <= stamps.keys() and stamps == _stamps([*map(Path, stamps)]):
            return loads(body)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass
    return None


def cached_policy(path: str | os.PathLike[str], cache: Path) -> Policy:
    """Like `load_policy`, but parses the file only when it, or one that it names, has changed."""
    source = Path(path).absolute()
    if (policy := load(cache, source)) is None:
        from tierwatch.policy.loader import load_policy, policy_files

        # Stamp the files before loading them, so that an edit during the load is seen next time.
        sources = _stamps(policy_files(source))
        policy = load_policy(source)
        with suppress(OSError):
            save(policy, cache, sources)
    return policy


def sources(cache: Path) -> list[Path]:
    """The files that a snapshot was made from."""
    try:
        return [*map(Path, json.loads(cache.read_text().partition("\n")[0]))]
    except (OSError, ValueError):
        return []


def _stamps(files: list[Path]) -> dict[str, str]:
    stamps = dict.fromkeys(map(str, files), "missing")
    for file in files:
        with suppress(OSError):
            status = file.stat()
            stamps[str(file)] = f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
    return stamps


def _tagged(value: Any) -> Any:
    kind = type(value).__name__
    if isinstance(value, timedelta):
        return {kind: value.total_seconds()}
    if isinstance(value, Tier | ApprovalMode | Mode | Operation | Decision | Outcome):
        return {kind: value.value}
    if isinstance(value, tuple | list):
        return {
            type(value).__name__ if isinstance(value, Globs) else "tuple": [*map(_tagged, value)]
        }
    if isinstance(value, dict):
        return {"dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
    if isinstance(value, SimpleNamespace) or hasattr(type(value), "model_fields"):
        return {"section": [[name, _tagged(item)] for name, item in vars(value).items()]}
    return value


def _built(tagged: dict[str, Any]) -> Any:
    [(kind, content)] = tagged.items()
    return _BUILDERS[kind](content)
