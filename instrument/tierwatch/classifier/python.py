"""Python code, judged by the names that its syntax tree uses.

In `import shutil as s; s.rmtree("out")`, the call resolves to `shutil.rmtree`. `data/python.toml`
lists that name as `delete_tree`, so the code is judged as a recursive deletion of `out`.
"""

import ast
import re
import textwrap
import warnings
from collections.abc import Callable
from functools import cache, lru_cache

from tierwatch.classifier import files, http, sql
from tierwatch.classifier.effects import EFFECTS, T3, T4
from tierwatch.classifier.findings import Findings, LimitError, fingerprint
from tierwatch.classifier.inference import effect_of_words, is_secret_name
from tierwatch.classifier.names import words_of
from tierwatch.classifier.python_tree import Tree, name_list
from tierwatch.classifier.rule_data import Choices, word_lists
from tierwatch.vocabulary import Basis, Operation

JudgeCommand = Callable[[str | list[str]], None]

MAX_CODE_CHARS = 100_000
_FILENAME = "<tool call>"
_TARGET = "code:python"
# Harmless modules import powerful ones, as in `random._os.remove`.
_INDIRECT_IMPORT = re.compile(r"\._?(os|sys|subprocess|shutil|builtins)(\.|$)")
_SHELL_LINE = re.compile(r"^[ \t]*(?:!|%(?=pip |conda ))(.*)$", re.MULTILINE)

# The parser's warnings about an agent's code are not this process's to print.
warnings.filterwarnings("ignore", module=_FILENAME)


def judge(found: Findings, code: str, subject: str, judge_command: JudgeCommand) -> None:
    if len(code) > MAX_CODE_CHARS:
        raise LimitError
    start = len(found.parts)
    found.add("calc", _TARGET, subject)
    tree = _parse(textwrap.dedent(code))
    if tree is None:
        # A notebook's cell may hold shell lines.
        for line in _SHELL_LINE.findall(code):
            judge_command(line)
        tree = _parse(_SHELL_LINE.sub("", code))
    if tree is None:
        _unknown(found, subject, "has code that is not valid Python")
    else:
        _Snippet(found, subject, Tree(tree, found), judge_command).judge()
    identity = fingerprint(code)
    for part in found.parts[start:]:
        # Neither `code:python` nor a name that is computed says what the code acts on.
        if part.tier >= T3 and (part.target == _TARGET or "$" in part.target):
            part.detail, part.scope = identity, f"{part.scope} {found.folder_scope()}"


def _unknown(found: Findings, subject: str, why: str) -> None:
    found.operations.update(EFFECTS["run"].operations)
    found.unknown(_TARGET, subject, why)


def _parse(code: str) -> ast.Module | None:
    try:
        return ast.parse(code, _FILENAME)
    except (SyntaxError, ValueError):
        return None
    except (RecursionError, MemoryError) as error:
        raise LimitError from error


class _Snippet:
    def __init__(self, found: Findings, subject: str, tree: Tree, judge: JudgeCommand) -> None:
        self._found, self._subject, self._tree, self._judge_command = found, subject, tree, judge

    def judge(self) -> None:
        for name, full in self._tree.imported:
            if name == "*" and _kind("names", full) != "calc":
                _unknown(self._found, self._subject, "imports names that are not shown")
            elif full.partition(".")[0] not in _modules():
                self._found.add("run", _TARGET, self._subject)
        for node in self._tree.nodes:
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                parent = self._tree.parents[node]
                call = parent if isinstance(parent, ast.Call) and parent.func is node else None
                self._use(node, call)

    def _use(self, node: ast.Name | ast.Attribute, call: ast.Call | None) -> None:
        name, parent = self._tree.dotted(node), self._tree.parents[node]
        arguments = [*call.args, *(k.value for k in call.keywords)] if call else []
        method = _kind("methods", node.attr) if isinstance(node, ast.Attribute) else ""
        if name and isinstance(parent, ast.Attribute) and not name.startswith("builtins."):
            return
        kind = "unknown" if _INDIRECT_IMPORT.search(name) else _kind("names", name) if name else ""
        if kind in ("", "calc") and method and (call or method.startswith(("unknown", "path_"))):
            kind, arguments = self._method(method, node, arguments)
        elif not kind and name and not name.startswith("builtins."):
            kind = "run"
        if kind == "run" or (not kind and not name and call and self._uses_libraries()):
            self._guess(node.attr if isinstance(node, ast.Attribute) else name.rpartition(".")[2])
        if kind == "environment":
            self._environment(parent, arguments)
        elif kind:
            self._act(kind, name or getattr(node, "attr", ""), call, arguments)

    def _guess(self, function: str) -> None:
        """An unlisted library is T3, and a function name such as `delete_bucket` raises that."""
        words = words_of(function)
        kind = effect_of_words(words) if len(words) > 1 else ""
        if kind and EFFECTS[kind].tier >= T4:
            self._found.add(kind, _TARGET, self._subject, Basis.INFERRED)

    def _environment(self, parent: ast.AST, arguments: list[ast.expr]) -> None:
        key = parent.slice if isinstance(parent, ast.Subscript) else next(iter(arguments), None)
        variable = self._tree.text(key)
        is_set = isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Store)
        if is_set or isinstance(parent, ast.Compare) or not is_secret_name(variable or "secret"):
            return
        # Code that uses a client library reads a named secret to sign in, and not to show it.
        used = variable and (self._is_networked() or self._uses_libraries())
        self._found.operations.add(Operation.SECRET_READ)
        self._found.add("login" if used else "secret", f"env:{variable or '*'}", self._subject)

    def _is_networked(self) -> bool:
        modules = {name.partition(".")[0] for name in self._tree.imports.values()}
        return not modules.isdisjoint(name_list("clients"))

    def _uses_libraries(self) -> bool:
        return any(part.effect is EFFECTS["run"] for part in self._found.parts[-20:])

    def _method(
        self, kind: str, node: ast.expr, arguments: list[ast.expr]
    ) -> tuple[str, list[ast.expr]]:
        """What a method does on an object of unknown type, and the arguments that say where."""
        assert isinstance(node, ast.Attribute)
        if kind.startswith("path_"):
            # `str.replace` takes two arguments and a data frame's `rename` takes keywords.
            if node.attr in ("replace", "rename") and not (
                len(arguments) == 1 and any("pathlib" in i for i in self._tree.imports.values())
            ):
                return "", []
            return kind.removeprefix("path_"), [node.value, *arguments]
        # Dictionaries and data frames also have methods with these names.
        if kind == "http" and node.attr in ("get", "head", "delete"):
            address = self._tree.text(next(iter(arguments), None))
            if not self._is_networked() or (address and "://" not in address):
                return "", []
        return kind, arguments

    def _act(self, kind: str, name: str, call: ast.Call | None, arguments: list[ast.expr]) -> None:
        found, subject = self._found, self._subject
        texts = [self._tree.text(argument) for argument in arguments[:2]] + [None, None]
        first, second = (text or files.UNKNOWN_PATH for text in texts[:2])
        keywords = {k.arg: k.value for k in call.keywords} if call else {}
        if kind == "open":
            modes = [value for value in arguments[1:] if value not in keywords.values()]
            given = keywords.get("mode") or next(iter(modes), None)
            mode = "r" if call and given is None else self._tree.text(given) or "w"
            kind = "write" if set(mode) & set("wax+") else "read"
        if kind == "read" and "://" in first:
            http.request(found, "GET", first, subject)
        elif kind in ("read", "list"):
            path = first if arguments or kind == "read" else "."
            files.read(found, path, subject, contents=kind == "read")
        elif kind == "write":
            files.write(found, first, subject)
        elif kind == "export":
            if call is None or call.args or keywords.keys() & {"path", "path_or_buf", "fname"}:
                files.write(found, first, subject)
        elif kind in ("delete", "delete_tree"):
            files.delete(found, first, subject, recursive=kind == "delete_tree")
        elif kind in ("copy", "move"):
            (files.read if kind == "copy" else files.delete)(found, first, subject)
            files.write(found, second, subject)
        elif kind == "http":
            self._request(name.rpartition(".")[2], texts, keywords, len(call.args) if call else 2)
        elif kind == "spawn":
            self._spawn(arguments[0] if arguments else None)
        elif kind == "sql" and texts[0]:
            found.spend(len(self._tree.nodes) // 50)
            strings = [n.value for n in self._tree.nodes if isinstance(n, ast.Constant)]
            places = [s for s in strings if isinstance(s, str) and ("=" in s or " " not in s)]
            sql.judge(found, first, "default", subject, [p for p in places if p != first])
        elif kind in ("unknown", "sql"):
            _unknown(found, subject, f"uses `{name}` in a way that cannot be followed")
        else:
            found.add(kind, _TARGET, subject)

    def _request(
        self, verb: str, texts: list[str | None], keywords: dict[str | None, ast.expr], given: int
    ) -> None:
        url = texts[0]
        if verb in ("request", "stream"):
            verb, url = texts[0] or "POST", texts[1]
        elif verb in ("urlopen", "Request"):
            sends = "data" in keywords or given > 1
            verb = self._tree.text(keywords.get("method")) or ("POST" if sends else "GET")
        url = self._tree.text(keywords.get("url")) or url
        http.request(self._found, verb, url or "$URL", self._subject)

    def _spawn(self, command: ast.expr | None) -> None:
        self._found.operations.add(Operation.PROC_SPAWN)
        if isinstance(command, ast.Name):
            command = self._tree.values.get(command.id)
        if isinstance(command, ast.List | ast.Tuple):
            self._judge_command([self._tree.text(word) or "$VALUE" for word in command.elts])
        else:
            self._judge_command(self._tree.text(command) or "$COMMAND")


@lru_cache(maxsize=512)
def _kind(group: str, name: str) -> str:
    return next((kind for kind, names in _kinds(group) if name in names), "")


@cache
def _kinds(group: str) -> list[tuple[str, Choices]]:
    table = word_lists("python.toml")[group]
    return [(kind, Choices(names.split())) for kind, names in table.items()]


@cache
def _modules() -> set[str]:
    """The modules of which anything is known."""
    table = word_lists("python.toml")["names"]
    return {
        name.partition(".")[0].rstrip("*") for names in table.values() for name in names.split()
    }
