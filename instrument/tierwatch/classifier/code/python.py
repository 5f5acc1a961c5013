"""Python code, judged by the names that its syntax tree uses.

In `import shutil as s; s.rmtree("out")`, the call resolves to `shutil.rmtree`. `data/python.toml`
lists that name as `delete_tree`, so the code is judged as a recursive deletion of `out`.
"""

import ast
import re
import textwrap
import warnings

from tierwatch.classifier.code.python_tree import Tree
from tierwatch.classifier.code.snippet import FILE_KINDS, UNKNOWN_VALUE, JudgeCommand, Snippet
from tierwatch.classifier.findings import Findings, LimitError

_FILENAME = "<tool call>"
# Harmless modules import powerful ones, as in `random._os.remove`.
_INDIRECT_IMPORT = re.compile(r"\._?(os|sys|subprocess|shutil|builtins)(\.|$)")
_SHELL_LINE = re.compile(r"^[ \t]*(?:!|%(?=pip |conda ))(.*)$", re.MULTILINE)

# The parser's warnings about an agent's code are not this process's to print.
warnings.filterwarnings("ignore", module=_FILENAME)


def judge(found: Findings, code: str, subject: str, judge_command: JudgeCommand) -> None:
    snippet = Snippet(found, "python", subject, judge_command)
    with snippet.reading(code):
        module = _parse(textwrap.dedent(code))
        if module is None:
            # A notebook's cell may hold shell lines.
            for line in _SHELL_LINE.findall(code):
                judge_command(line)
            module = _parse(_SHELL_LINE.sub("", code))
        if module is None:
            snippet.unknown("has code that is not valid Python")
        else:
            _Reader(snippet, Tree(module, found)).judge()


def _parse(code: str) -> ast.Module | None:
    try:
        return ast.parse(code, _FILENAME)
    except (SyntaxError, ValueError):
        return None
    except (RecursionError, MemoryError) as error:
        raise LimitError from error


class _Reader:
    def __init__(self, snippet: Snippet, tree: Tree) -> None:
        self._snippet, self._tree = snippet, tree
        modules = {name.partition(".")[0] for name in tree.imports.values()}
        self._is_networked = not modules.isdisjoint(snippet.listed("clients"))

    def judge(self) -> None:
        for name, full in self._tree.imported:
            if name == "*" and self._snippet.kind("names", full) != "calc":
                self._snippet.unknown("imports names that are not shown")
            elif not self._snippet.knows_module(full):
                self._snippet.add("run")
        for node in self._tree.nodes:
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                parent = self._tree.parents[node]
                call = parent if isinstance(parent, ast.Call) and parent.func is node else None
                self._use(node, call)

    def _use(self, node: ast.Name | ast.Attribute, call: ast.Call | None) -> None:
        snippet = self._snippet
        name, parent = self._tree.dotted(node), self._tree.parents[node]
        if name and isinstance(parent, ast.Attribute) and not name.startswith("builtins."):
            return
        arguments = [*call.args, *(k.value for k in call.keywords)] if call else []
        kind = "unknown" if _INDIRECT_IMPORT.search(name) else name and snippet.kind("names", name)
        method = ""
        if isinstance(node, ast.Attribute) and name not in snippet.listed("not_methods"):
            method = snippet.kind("methods", node.attr)
        if kind in ("", "calc") and method and (call or method.startswith(("unknown", "path_"))):
            kind, arguments = self._method(method, node, arguments)
        if not kind and name and not name.startswith("builtins."):
            kind = "run"
        if call and (kind == "run" or (not kind and not name and snippet.uses_libraries)):
            snippet.guess(node.attr if isinstance(node, ast.Attribute) else name.rpartition(".")[2])
        if kind == "environment":
            self._environment(parent, arguments)
        elif kind:
            self._act(kind, name or getattr(node, "attr", ""), call, arguments)

    def _environment(self, parent: ast.AST, arguments: list[ast.expr]) -> None:
        key = parent.slice if isinstance(parent, ast.Subscript) else next(iter(arguments), None)
        is_set = isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Store)
        is_passed_on = isinstance(parent, ast.keyword) and parent.arg == "env"
        if is_set or is_passed_on or isinstance(parent, ast.Compare):
            return
        if key is None or not self._tree.is_only_tested(parent):
            variable, shown = self._tree.text(key), self._tree.is_printed(parent)
            self._snippet.read_variable(variable, networked=self._is_networked, shown=shown)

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
        # Dictionaries, queues, mocks and data frames also have methods with these names.
        if kind == "http" and node.attr not in ("post", "request"):
            address = self._tree.text(next(iter(arguments), None)) or ""
            if node.attr in ("put", "patch"):
                is_request = self._is_networked or "/" in address
            else:
                is_request = self._is_networked and (not address or "://" in address)
            if not is_request:
                return "", []
        return kind, arguments

    def _act(self, kind: str, name: str, call: ast.Call | None, arguments: list[ast.expr]) -> None:
        snippet = self._snippet
        first, second, *_ = [self._tree.text(argument) for argument in arguments[:2]] + [None] * 2
        keywords = {k.arg: k.value for k in call.keywords} if call else {}
        if kind == "open":
            modes = [value for value in arguments[1:] if value not in keywords.values()]
            given = keywords.get("mode") or next(iter(modes), None)
            mode = "r" if call and given is None else self._tree.text(given) or "w"
            kind = "write" if set(mode) & set("wax+") else "read"
        if kind in FILE_KINDS:
            snippet.touch(kind, "." if kind == "list" and not arguments else first, second)
        elif kind == "export":
            if call is None or call.args or keywords.keys() & {"path", "path_or_buf", "fname"}:
                snippet.touch("write", first)
        elif kind == "http":
            given_count = len(call.args) if call else 2
            self._request(name.rpartition(".")[2], first, second, keywords, given_count)
        elif kind == "spawn":
            self._spawn(next(iter(arguments), None), keywords.get("cwd"))
        elif kind == "sql" and first:
            snippet.found.spend(len(self._tree.nodes) // 50)
            values = [n.value for n in self._tree.nodes if isinstance(n, ast.Constant)]
            snippet.query(first, (value for value in values if isinstance(value, str)))
        elif kind in ("unknown", "sql"):
            snippet.cannot_follow(name)
        else:
            snippet.add(kind)

    def _request(
        self,
        verb: str,
        url: str | None,
        second: str | None,
        keywords: dict[str | None, ast.expr],
        given_count: int,
    ) -> None:
        if verb in ("request", "stream"):
            verb, url = url or "POST", second
        elif verb in ("urlopen", "Request"):
            sends = "data" in keywords or given_count > 1
            verb = self._tree.text(keywords.get("method")) or ("POST" if sends else "GET")
        self._snippet.request(verb, self._tree.text(keywords.get("url")) or url)

    def _spawn(self, command: ast.expr | None, cwd: ast.expr | None) -> None:
        folder = (self._tree.text(cwd) or UNKNOWN_VALUE) if cwd else None
        if isinstance(command, ast.Name):
            command = self._tree.values.get(command.id)
        if isinstance(command, ast.List | ast.Tuple):
            words = [self._tree.text(word) or UNKNOWN_VALUE for word in command.elts]
            self._snippet.spawn(words, folder)
        else:
            self._snippet.spawn(self._tree.text(command), folder)
