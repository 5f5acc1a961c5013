"""Turns records into calls. Every record is checked before any is used."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from tierwatch.classifier import canonical_tool_name
from tierwatch.classifier.tools import look_up
from tierwatch.hooks.events import with_folder
from tierwatch.vocabulary import Outcome, Tier
from tierwatch_cli.errors import BadInput
from tierwatch_cli.importing.columns import field_named
from tierwatch_cli.importing.files import Record, parse_json

_MOST_PROBLEMS = 20
# How exports write an empty cell. Letter case counts, since Nan and Na are people's names.
_NOTHING = {"", "-", "\\N", "NA", "NaN", "nan", "N/A", "n/a", "#N/A"}
_NOTHING |= {"null", "Null", "NULL", "none", "None", "NONE"}
_LOOKS_LIKE_JSON = re.compile(r"""\s*(?:[{\[]\s*["'“\\}\]{]|\{\w+:)""")
_IS_ROOTED = re.compile(r"[/~\\]|[A-Za-z]:")
_TRUTHS = dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0", "0.0"), False
)
_OUTCOMES = (
    {outcome.value: outcome for outcome in Outcome}
    | dict.fromkeys(("success", "succeeded", "completed"), Outcome.OK)
    | dict.fromkeys(("errored", "failed", "failure", "timeout"), Outcome.ERROR)
    | dict.fromkeys(("denied", "refused", "rejected"), Outcome.BLOCKED)
)


@dataclass(slots=True)
class ImportedCall:
    tool: str
    arguments: Any = None
    annotations: dict[str, Any] | None = None
    agent: str = ""
    environment: str = ""
    line: int = 0
    workspace: str = ""
    # The other fields of its record, which only an import reads.
    fields: dict[str, Any] = field(default_factory=dict)


Item = TypeVar("Item", Record, ImportedCall)


def read_calls(path: Path, records: list[Record], workspace: str = "") -> list[ImportedCall]:
    """`workspace` is for the calls that name none."""
    calls: list[ImportedCall] = []

    def read(record: Record) -> None:
        calls.extend(_call(record.line, fields, workspace) for fields in _flattened(record.value))

    try_each(path, records, read)
    return calls


def try_each(path: Path, items: list[Item], action: Callable[[Item], None]) -> None:
    """Apply `action` to every item, and report all the ValueErrors in one message."""
    problems = []
    for item in items:
        try:
            action(item)
        except (ValueError, RecursionError) as error:
            problems.append(f"{path}:{item.line}: {str(error)[:300]}")
    if len(problems) > _MOST_PROBLEMS:
        problems[_MOST_PROBLEMS:] = [f"{path}: and {len(problems) - _MOST_PROBLEMS:,} more"]
    if problems:
        raise BadInput("\n".join(problems))


def _flattened(value: Any) -> Iterator[dict[str, Any]]:
    """Yield a record's calls. A record with `calls` is a run, whose fields its calls inherit."""
    if not isinstance(value, dict):
        raise ValueError('expected an object such as {"tool": "bash", "arguments": {...}}')
    fields: dict[str, Any] = {}
    for key, item in value.items():
        name = field_named(key)
        if name is None or item is None or item == "":
            continue
        # The plainer name wins: `time` over `created_at`, `outcome` over `status`.
        if name not in fields or key.lower() in (name, f"{name}_id", f"agent_{name}_id"):
            fields[name] = item
    if "tool" in fields or not isinstance(fields.get("calls"), list):
        yield fields
        return
    shared = ("agent", "run", "user", "environment", "time", "date", "server", "trace_id")
    run = {name: fields[name] for name in (*shared, "workspace", "cwd") if name in fields}
    for call in fields["calls"]:
        yield from (run | own for own in _flattened(call))


def _call(line: int, fields: dict[str, Any], workspace: str) -> ImportedCall:
    if not (tool := text_of(fields, "tool")):
        raise ValueError("`tool` is missing")
    parsed = {}
    for name in ("arguments", "annotations"):
        try:
            parsed[name] = parse_arguments(fields.get(name))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error
    arguments, annotations = parsed.values()
    command = fields.get("command")
    if command is not None and str(command).strip() not in _NOTHING:
        arguments = _with_command(command, arguments)
    if not isinstance(annotations, dict | None):
        raise ValueError("annotations: expected an object")
    tool = canonical_tool_name(tool, text_of(fields, "server"))
    agent, environment = text_of(fields, "agent"), text_of(fields, "environment")
    cwd = text_of(fields, "cwd")
    workspace = text_of(fields, "workspace") or workspace or (cwd if _IS_ROOTED.match(cwd) else "")
    if workspace and not _IS_ROOTED.match(workspace):
        raise ValueError(f"workspace: {workspace!r} is not a whole path, such as /home/kim/site")
    arguments = _in_folder(tool, arguments, cwd, workspace) if cwd else arguments
    return ImportedCall(tool, arguments, annotations, agent, environment, line, workspace, fields)


def _in_folder(tool: str, arguments: Any, cwd: str, workspace: str) -> Any:
    """Add the call's folder as the hook does. A `cwd` among the arguments stays as it is."""
    if isinstance(arguments, str | list) and look_up("", tool).kind == "shell":
        arguments = {"command": arguments}
    if isinstance(arguments, dict) and "cwd" in arguments:
        return arguments
    folder = cwd if _IS_ROOTED.match(cwd) else posixpath.join(workspace, cwd)
    return with_folder(tool, arguments, folder, workspace)


def _with_command(command: Any, arguments: Any) -> dict[str, Any]:
    """Merge the `command` field into the arguments. Both are kept, as either may be risky."""
    if isinstance(arguments, list):
        return {"command": command, "args": arguments}
    if not isinstance(arguments, dict | None):
        raise ValueError("beside `command`, the arguments must be a JSON object or list")
    if arguments and arguments.get("command", command) != command:
        raise ValueError("`command` differs from the one in the arguments: keep one")
    return {"command": command} | (arguments or {})


def parse_arguments(value: Any) -> Any:
    """JSON in a string is unpacked. Other text, `[ -f a ]` too, is the tool's one argument."""
    if not isinstance(value, str):
        return value
    if not _LOOKS_LIKE_JSON.match(value):
        return None if value.strip() in _NOTHING else value
    try:
        return parse_json(value)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not valid JSON: {error}") from error


def text_of(fields: dict[str, Any], name: str) -> str:
    if (value := fields.get(name)) is None:
        return ""
    if isinstance(value, dict | list):
        raise ValueError(f"{name}: expected text")
    text = unicodedata.normalize("NFC", str(value)).strip()
    return "" if text in _NOTHING else text


def tier_of(fields: dict[str, Any]) -> Tier | None:
    if not (text := text_of(fields, "risk_tier")):
        return None
    if not (tier := re.fullmatch(r"[tT]?([0-5])(?: [a-z]+)?", text)):
        raise ValueError(f"risk_tier: {text!r} is not one of T0 to T5")
    return Tier(f"T{tier[1]}")


def outcome_of(fields: dict[str, Any]) -> Outcome:
    if text := text_of(fields, "outcome"):
        if text.lower() not in _OUTCOMES:
            raise ValueError(f"outcome: {text!r} is not one of {', '.join(Outcome)}")
        return _OUTCOMES[text.lower()]
    for name, when_failed in (("errored", True), ("success", False)):
        if text := text_of(fields, name):
            if text.lower() not in _TRUTHS:
                raise ValueError(f"{name}: {text!r} is not true or false")
            return Outcome.ERROR if _TRUTHS[text.lower()] is when_failed else Outcome.OK
    error = fields.get("error")
    failed = error and str(error) not in _NOTHING and _TRUTHS.get(str(error).lower(), True)
    return Outcome.ERROR if failed else Outcome.OK
