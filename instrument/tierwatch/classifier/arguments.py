"""Finds the values that matter in a tool's arguments, under whichever key the tool uses."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from tierwatch.classifier.http import host_of
from tierwatch.classifier.names import words_of
from tierwatch.classifier.regex import lazy_regex

COMMAND = ("command", "cmd", "commands", "command_line", "script", "argv", "cli_command")
CODE = ("code", "source", "script", "python_code", "snippet", "input", "query", "command")
SQL = ("sql", "query", "statement", "statements", "sqlStatements", "sql_query", "queries")
URL = ("url", "uri", "urls", "endpoint", "href", "webhook_url")
DIRECTORY = ("cwd", "workdir", "working_directory", "dir_path", "directory")
PATH = (
    *("file_path", "path", "paths", "filename", "file", "files", "filepath", "filePath"),
    *("notebook_path", "absolute_path", "target_file", "relative_path", "file_name"),
    *("file_paths", "dir_path", "directory", "dir", "folder"),
)
DATABASE = ("database", "db", "database_name", "databaseName", "db_name", "dbname", "dataset")

_PLACES = lazy_regex(
    r"env|stage|cluster|namespace|context|host|server|database|db|dsn|conn|project|branch"
    r"|instance|service|app|target|schema|workspace|stack|container|deployment|^(name|id)$",
    re.IGNORECASE,
)
_NAMED = {
    **dict.fromkeys(DATABASE, "db"),
    **dict.fromkeys(URL, "host"),
    **dict.fromkeys(("env", "stage"), "environment"),
    **dict.fromkeys(("email", "phone"), "to"),
    **dict.fromkeys(("repo_path", "repoPath"), "repo"),
    **dict.fromkeys(("path", "file_path", "filename"), "file"),
    **{
        key: key
        for key in (
            *("table", "collection", "bucket", "channel", "service", "container", "cluster"),
            *("namespace", "environment", "project", "customer", "user", "account", "host"),
            *("repo", "repository", "queue", "topic", "app", "branch", "payment_intent"),
            *("region", "tenant"),
        )
    },
}
_NUMBERED = {"issue_number": "issue", "pull_number": "pr", "pullNumber": "pr", "pr_number": "pr"}
# Matches an argument's name in snake case, such as `to_account`, `bcc` or `payee_iban`.
_RECIPIENT = lazy_regex(
    r"(to|b?cc|(recipient|payee|receiver)s?|beneficiary|iban|destination)"
    r"(_(account|address|email|iban|phone|recipient|user|wallet)(e?s)?)?(_(id|name|number)s?)?"
)
# For these tools, the argument `secret` is a secret's name. For any other it may be the value.
_NAMES_A_SECRET = lazy_regex(
    r"([a-z]+_)?(access|delete|describe|destroy|disable|get|purge|read|recover|restore|undelete)"
    r"_secret(_(metadata|value|version))?"
)
_IDENTIFIER = lazy_regex(r"([A-Za-z_]+?)(?:_id|Id|ID|_name|_number)")
_BESIDE_REPO = ["repo:", "issue:#", "pr:#", "to:"]
_MAX_KEY_CHARS = 80
_MAX_VALUE_CHARS = 2000
_MAX_NAMED = 3


def texts(arguments: Any, keys: tuple[str, ...]) -> list[str]:
    """The strings under any of the keys. A bare value is the tool's only argument.

    LangChain and some instrumenters put an argument that has no name under `input`.
    """
    if not isinstance(arguments, dict):
        return _strings(arguments)
    return keyed(arguments, keys) or keyed(arguments, ("input",))


def keyed(arguments: Any, keys: tuple[str, ...]) -> list[str]:
    """The strings under any of the keys. Unlike `texts`, this ignores a bare value."""
    found: list[str] = []
    if isinstance(arguments, dict):
        for key in keys:
            if key in arguments:
                found += _strings(arguments[key])
    return found


def top_texts(arguments: Any) -> list[str]:
    """The strings under every key."""
    return keyed(arguments, tuple(arguments)) if isinstance(arguments, dict) else []


def before_cut(arguments: Any) -> dict[str, Any]:
    """For arguments that were cut short, those that are surely whole: all but the last."""
    return dict(list(arguments.items())[:-1]) if isinstance(arguments, dict) else {}


def places(arguments: Any) -> Iterator[str]:
    """The values that may name where a call lands."""
    if isinstance(arguments, str) and " " not in arguments:
        yield arguments
    for key, value in arguments.items() if isinstance(arguments, dict) else ():
        if isinstance(value, str) and _PLACES.search(str(key), 0, _MAX_KEY_CHARS):
            yield value


def target(arguments: Any, tool: str) -> tuple[str, str]:
    """What a call is about, such as `repo:acme/site issue:#123`, and the names left out of that."""
    named: dict[str, str] = {}
    for key, value in arguments.items() if isinstance(arguments, dict) else ():
        label = _label(str(key)[:_MAX_KEY_CHARS], tool)
        if label and (name := _name(_addresses(value) if label == "to:" else value)):
            if key == "env" and "=" in name:
                continue  # These are variables for a process, and name no place.
            name = host_of(name) if key in URL else name
            named[label] = ",".join(sorted({name, named[label]})) if label in named else name
    if "repo:" in named and (owner := _name(arguments.get("owner"))):
        named["repo:"] = f"{owner}/{named['repo:']}"
    if len(named) < 2:
        return "".join(map("".join, named.items())), ""
    # Sorted, so that the order of the arguments does not change what an approval is bound to.
    labels = sorted(named, key=lambda label: (label != "db:", label))
    if "repo:" in named:
        shown = [label for label in _BESIDE_REPO if label in named]
    else:
        shown = [label for at, label in enumerate(labels) if at < _MAX_NAMED or label == "to:"]
    rest = [label + named[label] for label in labels if label not in shown]
    return " ".join(label + named[label] for label in shown), " ".join(rest)


def _addresses(value: Any, depth: int = 3) -> Any:
    """Flatten recipients that are objects, such as `[{"emailAddress": {"address": "a@b.c"}}]`."""
    if not depth or not isinstance(value, list | dict):
        return value
    items = value.values() if isinstance(value, dict) else value
    return [_name(_addresses(item, depth - 1)) for item in items]


@lru_cache(maxsize=4096)
def _label(key: str, tool: str) -> str:
    """How a target introduces the value of this argument, or "" if it has no place in one."""
    if key in _NUMBERED:
        return f"{_NUMBERED[key]}:#"
    if key in _NAMED:
        return f"{_NAMED[key]}:"
    if _RECIPIENT.fullmatch("_".join(words_of(key))):
        return "to:"
    if key == "secret":
        return "secret:" if _NAMES_A_SECRET.fullmatch("_".join(words_of(tool))) else ""
    if key in ("id", "name"):
        noun = (words_of(tool) or [key])[-1]
        return f"{'db' if noun in DATABASE else noun}:"
    identifier = _IDENTIFIER.fullmatch(key)
    return f"{identifier[1].lower()}:" if identifier else ""


def _name(value: Any) -> str:
    """A value as text, if it is short enough to be a name."""
    if isinstance(value, list):
        value = ",".join(_strings(value))
    elif isinstance(value, float) and value.is_integer():
        # Many encoders, such as protobuf's Struct, have only one kind of number.
        return _name(int(value))
    elif type(value) is int and value.bit_length() < 200:
        value = str(value)
    if not isinstance(value, str) or len(value) > _MAX_VALUE_CHARS or "\n" in value:
        return ""
    return "" if value.startswith("[omitted ") else value


def _strings(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value] if value else []
    items = value if isinstance(value, list | tuple) else ()
    return [item for item in items if isinstance(item, str) and item]
