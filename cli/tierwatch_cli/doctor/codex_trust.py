"""Checks that Codex will run the hook. It skips one that is new or changed, and says nothing."""

import json
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tierwatch.hooks.hosts import CODEX
from tierwatch.hooks.installing import InstalledHook, read_settings
from tierwatch_cli.doctor.finding import CheckResult, problem

_TIMEOUT_SECONDS = 60
_FIX = "Start Codex here, trust the project, and trust and enable tierwatch's entries in /hooks."


def trust_finding(entries: list[InstalledHook], root: Path) -> CheckResult | None:
    """None if Codex says that it runs the hook, at each event for which it is installed."""
    where = f"the hook in {entries[-1].file}"
    skipped = problem("hook", f"Codex skips {where}, so no call is checked or recorded", _FIX)
    if not read_settings(CODEX.settings_folder(None) / "config.toml").get("hooks", {}).get("state"):
        return skipped  # The user has never trusted any hook.
    try:
        listed = listed_hooks(root)
    except (OSError, ValueError, LookupError) as error:
        detail = f"Codex could not be asked whether it trusts {where}: {error}"
        return CheckResult("hook", "warning", detail, "Put `codex` on PATH, or look in /hooks.")
    # The entry before a call adds a fallback to the command that the other entries have.
    commands = {entry.command.partition(" || ")[0] for entry in entries}
    ours = [hook for hook in listed if str(hook.get("command")).partition(" || ")[0] in commands]
    running = {hook.get("eventName") for hook in ours if _runs(hook)}
    if "preToolUse" not in running:
        return skipped
    if missed := {str(hook.get("eventName")) for hook in ours} - running:
        detail = f"Codex skips {where} at {', '.join(sorted(missed))}, so records are incomplete"
        return problem("hook", detail, _FIX)
    return None


def _runs(hook: dict[str, Any]) -> bool:
    return bool(hook.get("enabled")) and hook.get("trustStatus") in ("trusted", "managed")


def listed_hooks(
    root: Path, program: Sequence[str] = ("codex",), environment: Mapping[str, str] | None = None
) -> list[dict[str, Any]]:
    """Ask Codex itself, since its trust rests on a hash whose form it does not document."""
    with subprocess.Popen(
        [*program, "app-server"],
        cwd=root,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as codex:
        watchdog = threading.Timer(_TIMEOUT_SECONDS, codex.terminate)
        watchdog.start()
        try:
            _ask(codex, "initialize", {"clientInfo": {"name": "tierwatch", "version": "1"}})
            return list(_ask(codex, "hooks/list", {})["data"][0]["hooks"])
        finally:
            watchdog.cancel()
            codex.terminate()


def _ask(codex: "subprocess.Popen[str]", method: str, parameters: dict[str, Any]) -> Any:
    request = {"id": method, "method": method, "params": parameters}
    print(json.dumps(request), file=codex.stdin, flush=True)
    for answer in map(json.loads, codex.stdout or ()):
        if answer.get("id") == method:
            if "result" in answer:
                return answer["result"]
            break
    raise LookupError(f"it did not answer {method}")
