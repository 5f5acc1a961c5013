"""The commands of a mise task, from its configuration or from a file of its own."""

import re
import shlex
import tomllib
from fnmatch import filter as matching
from typing import Any

from tierwatch.classifier.script_texts import Script, ScriptName
from tierwatch.scripts.files import Files, join
from tierwatch.scripts.shell import is_shell, one_after_another

# The first of these that has a task wins.
_CONFIGURATIONS = (
    *("mise.local.toml", ".mise.local.toml", "mise.toml", ".mise.toml", "mise/config.toml"),
    *(".mise/config.toml", ".config/mise.toml", ".config/mise/config.toml"),
)
_TASK_FOLDERS = ("mise-tasks", ".mise-tasks", "mise/tasks", ".mise/tasks", ".config/mise/tasks")
_HEADER = re.compile(r"^# ?\[?MISE\]? (.*)", re.MULTILINE)
_TEMPLATE = re.compile(r"\{\{[^{}\n]*\}\}|\{%[^{}\n]*%\}")
_PLAIN_KEYS = {"run", "depends", "depends_post", "description", "alias", "sources", "outputs"}
_PLAIN_KEYS |= {"quiet", "silent", "hide", "raw"}


def read(files: Files, name: ScriptName) -> Script | None:
    nearest = files.find(name.folder, (*_CONFIGURATIONS, *_TASK_FOLDERS), upward=True)
    if nearest is None:
        return None
    folder = nearest[0]
    # Each task with the file that it is in.
    tasks: dict[str, tuple[Any, str]] = {}
    is_whole = True
    for path in (join(folder, each) for each in reversed(_CONFIGURATIONS)):
        configuration = _toml(files.read(path) or "")
        is_whole &= configuration.keys().isdisjoint(("env", "hooks", "task_config", "invalid"))
        if isinstance(listed := configuration.get("tasks"), dict):
            tasks |= {key: (task, path) for key, task in listed.items()}
    wanted = name.name or "default"
    if file_task := _file_task(files, folder, wanted):
        is_whole &= wanted not in tasks
        tasks[wanted] = file_task
    if wanted not in tasks:
        return None
    task, path = tasks[wanted]
    task = task if isinstance(task, dict) else {"run": task}
    own = [text for text in _list(task.get("run")) if isinstance(text, str) and is_shell(text)]
    is_whole &= task.keys() <= _PLAIN_KEYS and own == _list(task.get("run"))
    if own and not file_task and "\n" not in own[-1].strip():
        own[-1] = f'{own[-1].strip()} "$@"'
    needed = [str(each) for key in ("depends", "depends_post") for each in _list(task.get(key))]
    is_whole &= "*" not in "".join(needed)
    names = [match for each in needed[:100] for match in matching(tasks, each) or [each]]
    commands = [f"mise run {shlex.quote(each)}" for each in names] + own
    if isinstance(task.get("file"), str):
        commands.append(shlex.quote(f"./{task['file']}"))
    return Script(_TEMPLATE.sub("${VALUE}", one_after_another(commands)), path, folder, is_whole)


def _file_task(files: Files, folder: str, name: str) -> tuple[dict[str, Any], str] | None:
    for tasks in _TASK_FOLDERS:
        if files.find(folder, [tasks], upward=False):
            for ending in ("", "/_default", ".sh"):
                path = join(folder, f"{tasks}/{name.replace(':', '/')}{ending}")
                if (text := files.read(path)) is not None:
                    return _toml("\n".join(_HEADER.findall(text))) | {"run": text}, path
    return None


def _toml(text: str) -> dict[str, Any]:
    # Python's parser takes very long over a key with thousands of dots.
    if any(line.count(".") > 500 for line in text.split("\n")):
        return {"invalid": True}
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        return {"invalid": True}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
