"""Reads the arguments of shell, code, SQL, HTTP and file tools."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from tierwatch.classifier import arguments as keys
from tierwatch.classifier import files, http, sql
from tierwatch.classifier.arguments import keyed, texts
from tierwatch.classifier.bookkeeping import is_bookkeeping
from tierwatch.classifier.findings import Findings, fingerprint
from tierwatch.classifier.names import canonical_tool_name, split_tool_name, words_of
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.searches import SETTINGS_FILE, effect_of_search
from tierwatch.classifier.shell.session import CommandRules, ShellSession
from tierwatch.vocabulary import Basis, Operation

_PROGRAM = lazy_regex(r"[\w./-]+")
_SHOWS_OTHER_LINES = {"-A", "-B", "-C", "context", "multiline"}
_LANGUAGES = {
    **dict.fromkeys(("bash", "sh", "shell"), "shell"),
    **dict.fromkeys(("javascript", "js", "node", "nodejs", "typescript", "ts"), "javascript"),
    **dict.fromkeys(("powershell", "pwsh"), "powershell"),
}
# Codex's `exec` tool takes JavaScript that calls its other tools and puts out their results.
_WRAPPER = lazy_regex(r"\b(?:tools[.\[]|text\(|ALL_TOOLS)")
# A cmdlet at the start, or a path such as `C:\src` before any quote.
_LIKE_POWERSHELL = lazy_regex(r"""[A-Z][a-z]+-[A-Z]|\$env:|[^'"\n:]*+(?<= [A-Za-z]):\\""")


@dataclass(slots=True)
class ToolContext:
    """A call that is being read, with what has been found so far."""

    found: Findings
    command_rules: CommandRules | None
    name: str
    server: str
    tool: str
    arguments: Any
    subject: str
    # Judges a call of any tool, given its hints. A tool that wraps others needs it.
    judge: Callable[["ToolContext", dict[str, Any]], None]

    def session(self) -> ShellSession:
        return ShellSession(self.found, self.command_rules)

    def target(self) -> tuple[str, str]:
        """The target that the arguments name, and the further names in them."""
        target, scope = keys.target(self.arguments, self.tool)
        return target or f"tool:{self.name}", scope

    def missing(self, what: str) -> None:
        why, code = f"was recorded without its {what}", fingerprint(self.arguments)
        self.found.unknown(f"tool:{self.name}", self.subject, why, code)


def shell_tool(call: ToolContext) -> None:
    arguments, found = call.arguments, call.found
    if isinstance(arguments, dict) and isinstance(arguments.get("action"), dict):
        arguments = arguments["action"]
    commands = _commands(arguments)
    if not commands:
        found.operations.add(Operation.PROC_SPAWN)
        call.missing("command")
    for folder in keyed(arguments, keys.DIRECTORY)[:1]:
        # Without a known workspace, the folder that the agent works in is taken for it.
        if not found.workspace and folder.startswith("/") and files.may_be_workspace(folder):
            found.workspace, found.workspace_is_assumed = folder.rstrip("/"), True
        found.directory = files.locate(found, folder)
    for command in commands:
        if isinstance(command, list):
            call.session().judge(command)
            continue
        for language in _languages_of(call, command):
            _judge_text(call, language, command)


def keystrokes(call: ToolContext) -> None:
    """Input for a running process. Codex sends none when it only wants more output."""
    typed = "".join(keyed(call.arguments, ("chars",))).strip("\x03\x04\n ")
    if typed or call.arguments is None:
        call.found.add("run", f"tool:{call.name}", call.subject, detail=fingerprint(typed))
    call.session().judge(typed)


def python_tool(call: ToolContext) -> None:
    _code_tool(call, "python")


def javascript_tool(call: ToolContext) -> None:
    _code_tool(call, "javascript")


def _code_tool(call: ToolContext, usual_language: str) -> None:
    code = texts(call.arguments, keys.CODE)
    named = "".join(keyed(call.arguments, ("language", "lang"))).lower() or usual_language
    language = "python" if named.startswith("py") else _LANGUAGES.get(named)
    if not code:
        call.missing("code")
    elif language is None:
        why = "runs code that is not read"
        call.found.unknown(f"code:{named}", call.subject, why, fingerprint(code))
    else:
        for text in code:
            _judge_text(call, language, text)


def _judge_text(call: ToolContext, language: str, text: str) -> None:
    """Each language's reader is imported when first needed, to keep the start of a hook short."""
    found, session = call.found, call.session()
    if language == "shell":
        session.judge(text)
    elif language == "powershell":
        from tierwatch.classifier.shell.windows import powershell

        found.operations.add(Operation.PROC_SPAWN)
        powershell.judge(session, found, text)
    elif language == "python":
        from tierwatch.classifier.code import python

        python.judge(found, text, call.subject, session.judge)
    else:
        from tierwatch.classifier.code import javascript

        inner = partial(_judge_inner_call, call) if language == "wrapper" else None
        javascript.judge(found, text, call.subject, session.judge, inner)


def _judge_inner_call(outer: ToolContext, tool: str, arguments: Any) -> None:
    found, name = outer.found, canonical_tool_name(tool)
    before = found.directory, found.known_tool
    found.depth += 1
    found.spend(10)
    names = name, *split_tool_name(name)
    inner = ToolContext(found, outer.command_rules, *names, arguments, f"`{name}`", outer.judge)
    if is_bookkeeping(name, arguments):
        found.add("calc", f"tool:{name}", inner.subject)
    else:
        outer.judge(inner, {})
    found.depth -= 1
    found.directory, found.known_tool = before


def _languages_of(call: ToolContext, command: str) -> tuple[str, ...]:
    """How to read a shell tool's text. Where that is in doubt, it is read both ways."""
    tool = call.tool.lower()
    if tool == "exec" and not keyed(call.arguments, keys.COMMAND) and _WRAPPER.search(command):
        from tierwatch.classifier.code import javascript

        if javascript.is_valid(call.found, command):
            return ("wrapper",)
    shell = "".join(keyed(call.arguments, ("shell",))).lower() or tool
    if "powershell" in shell or "power_shell" in shell or "pwsh" in shell:
        return ("powershell",)
    # On Windows, a tool that does not name its shell runs PowerShell, which has no `<<`.
    on_windows = ":/" in (call.found.workspace[1:3], call.found.directory[1:3])
    if on_windows and "bash" not in shell and "<<" not in command:
        return ("powershell",)
    return ("shell", "powershell") if _LIKE_POWERSHELL.match(command) else ("shell",)


def sql_tool(call: ToolContext) -> None:
    statements = texts(call.arguments, keys.SQL)
    places = [p for p in keys.places(call.arguments) if p not in statements]
    named = keyed(call.arguments, (*keys.DATABASE, "project_id", "projectId"))
    if not statements:
        call.missing("SQL")
    places += [call.server, call.tool] if places else [call.name, call.found.environment]
    database = next(iter(named), call.server or "default").rpartition("@")[2]
    for text in statements:
        sql.judge(call.found, text, database, call.subject, places)


def http_tool(call: ToolContext, method: str = "") -> None:
    urls = texts(call.arguments, keys.URL)
    given = call.arguments if isinstance(call.arguments, dict) else {}
    body = next(filter(None, map(given.get, ("body", "data", "json", "payload"))), "")
    named = [word for word in words_of(call.tool) if word in ("post", "put", "patch", "delete")]
    methods = keyed(given, ("method",)) or named or [method or ("POST" if body else "GET")]
    if not urls and (named or method):
        kind = "send" if named else "query"
        call.found.add(kind, call.target()[0], call.subject, Basis.INFERRED)
    elif not urls:
        call.missing("address")
    for url in urls:
        http.request(call.found, methods[0], url, call.subject)


def fetch(call: ToolContext) -> None:
    http_tool(call, "GET")


def read_file(call: ToolContext) -> None:
    _each_path(call, "read", files.read)


def list_files(call: ToolContext) -> None:
    for path in keyed(call.arguments, keys.PATH) or ["."]:
        files.read(call.found, path, call.subject, contents=False)


def search_files(call: ToolContext) -> None:
    names_only = keyed(call.arguments, ("output_mode",)) in (["files_with_matches"], ["count"])
    paths, globs = keyed(call.arguments, keys.PATH), keyed(call.arguments, ("glob", "include"))
    secret = [] if names_only else list(filter(files.holds_secrets, paths + globs))
    are_settings = bool(secret) and all(map(SETTINGS_FILE.fullmatch, secret))
    if picked := _effect_of_search(call.arguments) if are_settings else "":
        call.found.viewed += [files.locate(call.found, path) for path in paths]
    for path in paths or ["."]:
        files.read(call.found, path, call.subject, contents=not (names_only or picked))
    for name in secret:
        if picked or name in globs:
            call.found.add(picked or "secret", f"file:{name}", call.subject)


def _effect_of_search(arguments: Any) -> str:
    patterns = keyed(arguments, ("pattern",))
    is_plain = patterns and _SHOWS_OTHER_LINES.isdisjoint(arguments)
    return effect_of_search(["grep", "-e", "|".join(patterns)]) if is_plain else ""


def write_file(call: ToolContext) -> None:
    if keyed(call.arguments, ("command",)) == ["view"]:
        read_file(call)
    else:
        _each_path(call, "edit", files.write)


def delete_file(call: ToolContext) -> None:
    recursive = "dir" in call.tool.lower() or (
        isinstance(call.arguments, dict) and bool(call.arguments.get("recursive"))
    )
    _each_path(call, "discard", partial(files.delete, recursive=recursive))


def move_file(call: ToolContext) -> None:
    take = files.read if "copy" in call.tool.lower() else files.delete
    for path in keyed(call.arguments, ("source", "src", "source_path", "old_path", "from")):
        take(call.found, path, call.subject)
    _each_path(call, "edit", files.write, ("destination", "dst", "destination_path", "new_path"))


def patch(call: ToolContext) -> None:
    arguments = call.arguments
    if isinstance(arguments, dict) and isinstance(arguments.get("operation"), dict):
        call.arguments = arguments = arguments["operation"]
    text = "\n".join(texts(arguments, ("patch", "input", "diff", "command", "patchText")))
    named = files.patch(call.found, text, call.subject)
    if keyed(arguments, ("type",)) == ["delete_file"]:
        delete_file(call)
    elif keyed(arguments, keys.PATH):
        write_file(call)
    elif not named:
        files.write(call.found, ".", call.subject)


def _each_path(
    call: ToolContext,
    kind: str,
    touch: Callable[[Findings, str, str], None],
    where: tuple[str, ...] = (),
) -> None:
    paths = texts(call.arguments, where or keys.PATH)
    for path in paths:
        touch(call.found, path, call.subject)
    if not paths:
        # The name says what is done, but not whether to a credential or outside the workspace.
        call.found.add(kind, f"tool:{call.name}", call.subject, Basis.INFERRED)
        (call.found.reads if kind == "read" else call.found.writes).add(files.UNKNOWN_PATH)


def _commands(arguments: Any) -> list[str | list[str]]:
    """Shell text, or argument vectors, from the forms that shell tools take."""
    if not isinstance(arguments, dict):
        arguments = {"command": arguments}
    commands: list[str | list[str]] = []
    for key in [key for key in keys.COMMAND if key in arguments] or ("input", "code"):
        value = arguments.get(key)
        if isinstance(value, str):
            commands.append(value)
        elif isinstance(value, list | tuple) and value:
            # A batch may give each command as an object with a label.
            words = [str(w.get("command", w) if isinstance(w, dict) else w) for w in value]
            commands += words if key == "commands" or " " in words[0] else [words]
    more = arguments.get("args") or arguments.get("arguments") or None
    if not isinstance(more, str | list):
        return commands
    joined = [_followed_by(command, more) for command in commands]
    match commands, more:
        case [str(program) | [program]], list() if _PROGRAM.fullmatch(program):
            return joined
    # The tool may ignore `args`, so the command is also judged alone, without a `--dry-run` there.
    return [*joined, *commands]


def _followed_by(command: str | list[str], more: str | list[Any]) -> str | list[str]:
    if isinstance(more, list):
        return [*(command.split() if isinstance(command, str) else command), *map(str, more)]
    return f"{command if isinstance(command, str) else shlex.join(command)} {more}"


READERS: dict[str, Callable[[ToolContext], None]] = {
    reader.__name__.removesuffix("_tool"): reader
    for reader in (
        *(shell_tool, keystrokes, python_tool, javascript_tool, sql_tool, http_tool, fetch, patch),
        *(read_file, list_files, search_files, write_file, delete_file, move_file),
    )
}
