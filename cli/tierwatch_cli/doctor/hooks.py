"""Checks of this project: its policy, and whether the installed hooks hold its zones.

A hook is told of a write, as its host would tell it. Nothing carries the write out, and the hook
neither records it nor asks the gate.
"""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tierwatch.classifier import Classifier
from tierwatch.decision.checks.zones import zone_refusals
from tierwatch.hooks.events import PROBE
from tierwatch.hooks.hosts import BEFORE, CLAUDE_CODE, CODEX, HOSTS, Host
from tierwatch.hooks.installing import InstalledHook, Settings, installed, read_settings
from tierwatch.hooks.options import DEADLINE, HookError
from tierwatch.hooks.project import local_files
from tierwatch.hooks.replies import BLOCK
from tierwatch.policy.loader import PolicyError, load_policy
from tierwatch.policy.model import Policy, Zones
from tierwatch_cli.doctor.codex_trust import trust_finding
from tierwatch_cli.doctor.finding import CheckResult, ok, problem

_NAME = "tierwatch-doctor"


def project_findings(
    root: Path, given: Path | None, servers: Policy | None
) -> Iterator[CheckResult]:
    local = []
    for file in local_files(given and given.absolute(), root):
        try:
            local.append(load_policy(file))
            yield ok("policy", f"{file} loads")
        except PolicyError as error:
            yield problem("policy", str(error).replace("\n", "; "), f"Correct {file}.")

    policies = [*local, servers] if servers else local
    paths = [path for p in policies if p.zones and (path := _forbidden_path(p.zones, root))]
    hooked = False
    for host in HOSTS.values():
        try:
            entries = [e for file in host.settings_files(root) for e in installed(host, file)]
            if entries:
                hooked = True
                yield _examine(host, entries, root, paths)
        except (HookError, OSError) as error:
            yield problem("hook", str(error), f"Correct the settings of {host.name}.")
    if paths and not hooked:
        # The server's zones may be meant for agents elsewhere, which the library holds to them.
        yield CheckResult(
            "zones",
            "problem" if any(policy.zones for policy in local) else "warning",
            f"zones are declared but not enforced in {root}: no hook is installed",
            "Run `tierwatch hook install claude-code --mode enforce`, or the same for codex.",
        )


def _forbidden_path(zones: Zones, root: Path) -> str | None:
    folders = [re.sub(r"[*?]", "x", oracle).rstrip("/") for oracle in zones.oracle_paths]
    for path in (f"{folder}/{_NAME}" for folder in (*folders, ".", "")):
        found = Classifier().classify("Write", {"file_path": path}, workspace=str(root))
        if any(zone_refusals(found, zones, str(root))):
            return found.writes[0]
    return None


def _examine(host: Host, entries: list[InstalledHook], root: Path, paths: list[str]) -> CheckResult:
    check, where = "zones" if paths else "hook", f"the hook in {entries[-1].file}"
    fix = f"Run `tierwatch hook install {host.name} --mode enforce`, with your --policy if any."
    settings = [read_settings(file) for file in host.settings_files(root)]
    lapse = "zones are declared but not enforced: " if paths else ""
    if _hooks_are_disabled(settings):
        detail = f"{lapse}the settings of {host.name} switch all hooks off"
        return problem(check, detail, "Remove `disableAllHooks`, or `hooks = false`.")

    environment = dict(os.environ)
    if host is CLAUDE_CODE:
        environment[host.project_variable] = str(root)
        for each in settings:
            if isinstance(variables := each.get("env"), dict):
                environment |= {name: str(value) for name, value in variables.items()}

    def answers(tool: str, arguments: dict[str, str]) -> list[tuple[int, str]]:
        chosen = [entry for entry in entries if _covers(entry.matcher, tool)]
        return [_probe(entry, tool, arguments, root, environment) for entry in chosen]

    for status, said in answers("Bash", {"command": "true"}):
        # A policy may well refuse any command, but it then gives its own reason.
        if "the hook failed" in said or (status and not said.startswith("tierwatch: ")):
            detail = f"{where} does not work: {said or f'it exits with {status}'}"
            return problem("hook", detail, "Correct that, or install the hook again.")
    for path in paths:
        for tool, arguments in _writes(host, path).items():
            if not any(
                status == BLOCK and _NAME in said for status, said in answers(tool, arguments)
            ):
                detail = f"{lapse}{where} lets {tool} write to {path}"
                return problem(check, detail, fix)
    detail = f"{where} refused writes to {', '.join(paths)}" if paths else f"{where} runs"
    untrusted = trust_finding(entries, root) if host is CODEX else None
    return untrusted or ok(check, detail)


def _hooks_are_disabled(settings: list[Settings]) -> bool:
    off = False
    for each in settings:
        match each:
            case {"disableAllHooks": bool(off)}:
                pass
            case {"features": {"hooks": bool(on)} | {"codex_hooks": bool(on)}}:
                off = not on
    return off


def _covers(matcher: str, tool: str) -> bool:
    names = (tool, "Edit", "Write") if tool == "apply_patch" else (tool,)
    try:
        return matcher in ("", "*") or any(re.fullmatch(matcher, name) for name in names)
    except re.error:
        return False


def _writes(host: Host, path: str) -> dict[str, dict[str, str]]:
    shell = {"Bash": {"command": f"echo > '{path}'"}}
    if host is CLAUDE_CODE:
        return {"Write": {"file_path": path, "content": ""}} | shell
    patch = f"*** Begin Patch\n*** Add File: {path}\n*** End Patch"
    return {"apply_patch": {"command": patch}} | shell


def _probe(
    entry: InstalledHook,
    tool: str,
    arguments: dict[str, str],
    root: Path,
    environment: dict[str, str],
) -> tuple[int, str]:
    """The hook's exit status, and the first line of what it said."""
    event = {"hook_event_name": BEFORE, "session_id": _NAME, "cwd": str(root), PROBE: True}
    try:
        done = subprocess.run(
            entry.command,
            shell=True,
            input=json.dumps(event | {"tool_name": tool, "tool_input": arguments}),
            cwd=root,
            env=environment,
            capture_output=True,
            errors="replace",
            timeout=3 * DEADLINE,
        )
    except subprocess.TimeoutExpired:
        return 1, "it gives no answer"
    return done.returncode, done.stderr.partition("\n")[0]
