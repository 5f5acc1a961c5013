"""The hook's entries in a host's settings file. Both hosts give theirs the same shape."""

import json
import re
import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tierwatch.hooks.hosts import BEFORE, CLAUDE_CODE, USER_PROMPT, Host
from tierwatch.hooks.options import DEADLINE, HookError

Settings = dict[str, Any]

# The host's timeout must cover the hook's own deadline, and Python's start on a busy machine.
_SPARE_SECONDS = 22


class InstalledHook(NamedTuple):
    file: Path
    matcher: str
    command: str


def read_settings(file: Path) -> Settings:
    """Read the settings, if any. Raises HookError if the file could not be safely rewritten."""
    try:
        text = file.read_text("utf-8-sig").strip()
        settings = tomllib.loads(text) if file.suffix == ".toml" else json.loads(text or "{}")
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise HookError(f"{file} does not parse: {error}") from error
    if not (isinstance(settings, dict) and isinstance(settings.get("hooks", {}), dict)):
        raise HookError(f"{file} must hold an object, and so must its `hooks`")
    return settings


def installed(host: Host, file: Path) -> Iterator[InstalledHook]:
    """Yield the tierwatch hooks that run before a call."""
    for group in _groups(read_settings(file), BEFORE):
        for handler in group["hooks"]:
            if _is_ours(handler, host):
                yield InstalledHook(file, str(group.get("matcher") or ""), handler["command"])


def has_other_hook(host: Host, file: Path, event: str) -> bool:
    """Whether the file has a hook for the event that is not ours, and that the host waits for."""
    try:
        groups = _groups(read_settings(file), event)
    except (HookError, OSError):
        return False  # The host cannot read the file either.
    handlers = (each for group in groups for each in group["hooks"] if isinstance(each, dict))
    return any(not _is_ours(each, host) and each.get("async") is not True for each in handlers)


def install(host: Host, file: Path, command: str, *, enforcing: bool, wait: float) -> bool:
    """Returns whether the file changed."""
    before, settings = read_settings(file), _without_ours(read_settings(file), host)
    hooks, timeout = settings.setdefault("hooks", {}), int(DEADLINE + wait) + _SPARE_SECONDS
    for event in host.events:
        handler: Settings = {"type": "command", "command": command, "timeout": timeout}
        if enforcing and event == BEFORE:
            # This blocks the call if the hook cannot start, as when its environment was deleted.
            handler["command"] += " || { echo 'tierwatch did not allow this call.' >&2; exit 2; }"
            handler |= {"onFailure": "block"} if host is CLAUDE_CODE else {}
        elif event == USER_PROMPT:
            # A hook that fails must not keep the user from talking to the agent.
            handler["command"] += " || true"
        groups = hooks.setdefault(event, [])
        if not isinstance(groups, list):
            raise HookError(f"in {file}, `hooks.{event}` must be a list")
        groups.insert(_place(before, event, host), {"hooks": [handler]})
    return _update(file, settings)


def remove(host: Host, file: Path) -> bool:
    """Returns whether the file changed."""
    return _update(file, _without_ours(read_settings(file), host))


def _groups(settings: Settings, event: str) -> list[dict[str, Any]]:
    groups = settings.get("hooks", {}).get(event)
    listed = groups if isinstance(groups, list) else []
    return [g for g in listed if isinstance(g, dict) and isinstance(g.get("hooks"), list)]


def _is_ours(handler: Any, host: Host) -> bool:
    command = handler.get("command") if isinstance(handler, dict) else None
    ours = rf"\btierwatch(_cli)?['\"]? +hook +(\S+ +)*{host.name}\b"
    return isinstance(command, str) and re.search(ours, command) is not None


def _place(settings: Settings, event: str, host: Host) -> int:
    """Keep our hook's position, or put it last. Codex remembers trusted hooks by position."""
    groups = _groups(settings, event)
    ours = (at for at, g in enumerate(groups) if all(_is_ours(h, host) for h in g["hooks"] or [0]))
    return next(ours, len(groups))


def _without_ours(settings: Settings, host: Host) -> Settings:
    """Remove our hooks, and any group or section that is then empty."""
    hooks = settings.get("hooks", {})
    for event in list(hooks):
        for group in _groups(settings, event):
            others = [handler for handler in group["hooks"] if not _is_ours(handler, host)]
            if len(others) == len(group["hooks"]):
                continue
            group["hooks"] = others
            if not others:
                hooks[event].remove(group)
            if not hooks[event]:
                del hooks[event]
            if not hooks:
                del settings["hooks"]
    return settings


def _update(file: Path, settings: Settings) -> bool:
    """Write atomically, since a running host may read the file. Its link and mode are kept."""
    if settings == read_settings(file):
        return False
    real = file.resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    draft = real.with_name(f"{real.name}.tierwatch")
    draft.touch()
    if real.exists():
        shutil.copymode(real, draft)
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    draft.write_text(text, "utf-8", errors="backslashreplace")
    draft.replace(real)
    return True
