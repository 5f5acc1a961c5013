"""JavaScript and TypeScript, judged by the names that the syntax tree uses.

In `require("fs").rmSync("out", {recursive: true})`, the call resolves to `fs.rmSync`.
`data/javascript.toml` lists that name as `delete`, so the code is judged as a deletion of `out`.
Comments and strings that no such call is given count for nothing.
"""

from collections.abc import Callable
from typing import Any

from tree_sitter import Node

from tierwatch.classifier import sql
from tierwatch.classifier.code.javascript_tree import MEMBERS, Tree, source
from tierwatch.classifier.code.snippet import FILE_KINDS, UNKNOWN_VALUE, JudgeCommand, Snippet
from tierwatch.classifier.findings import Findings

# Judges a call of one of the agent's own tools, given its name and arguments.
JudgeTool = Callable[[str, Any], None]

_USES = {"identifier", "shorthand_property_identifier", "call_expression", *MEMBERS}
_CALLS = {"call_expression": "function", "new_expression": "constructor"}
_HTTP_METHODS = ("get", "head", "options", "post", "put", "patch", "delete")
_KEEPS_VALUE = ("template_substitution", "template_string", "binary_expression", "pair", "object")
_COMPARISONS = ("==", "===", "!=", "!==", "in")


def judge(
    found: Findings,
    code: str,
    subject: str,
    judge_command: JudgeCommand,
    judge_tool: JudgeTool | None = None,
) -> None:
    """With `judge_tool`, the code is a host's wrapper, in which `tools.NAME(…)` calls a tool."""
    snippet = Snippet(found, "javascript", subject, judge_command)
    with snippet.reading(code):
        tree = Tree(code, found)
        if not tree.is_valid:
            snippet.unknown("has code that is not valid JavaScript")
        _Reader(snippet, tree, judge_tool).judge()


def is_valid(found: Findings, code: str) -> bool:
    return Tree(code, found).is_valid


class _Reader:
    def __init__(self, snippet: Snippet, tree: Tree, judge_tool: JudgeTool | None) -> None:
        self._snippet, self._tree, self._judge_tool = snippet, tree, judge_tool
        self._is_networked = False
        # The environment variables that are read, each with whether it is printed.
        self._variables: list[tuple[str | None, bool]] = []

    def judge(self) -> None:
        tree = self._tree
        for node in tree.nodes:
            if (module := tree.module(node)) is not None:
                self._import(module)
        for node in tree.nodes:
            if node.type in _USES and node not in tree.binders:
                self._use(node)
        for variable, shown in self._variables:
            self._snippet.read_variable(variable, networked=self._is_networked, shown=shown)

    def _import(self, module: str) -> None:
        if UNKNOWN_VALUE in module:
            self._snippet.unknown("imports a module that is not shown")
        elif module.endswith(".json"):
            self._snippet.touch("read", module)
        elif not self._snippet.knows_module(module.removesuffix("/promises")):
            self._snippet.add("run")

    def _use(self, node: Node) -> None:
        tree, snippet = self._tree, self._snippet
        name = tree.dotted(node)
        outer, parent = tree.outer(node)
        is_owner = parent.type in MEMBERS and parent.child_by_field_name("object") == outer
        is_called = (
            parent.type in _CALLS and parent.child_by_field_name(_CALLS[parent.type]) == outer
        )
        arguments = [tree.value(a) for a in tree.arguments(parent)] if is_called else None
        method = tree.property(node) if node.type in MEMBERS else ""
        if snippet.kind("methods", method) == "unknown":
            if not (is_owner and tree.property(parent) == "name"):
                snippet.cannot_follow(method)
        elif not name:
            if method and arguments is not None:
                self._method(node, method, arguments)
        elif not (is_owner or self._is_only_renamed(parent, is_called=is_called)):
            self._name(name, outer, parent, arguments)

    def _is_only_renamed(self, parent: Node, *, is_called: bool) -> bool:
        """Whether a value only gets another name, whose uses are judged where they stand."""
        if parent.type == "variable_declarator":
            return self._tree.is_alias(parent)
        # `require` itself is judged as an import, and `promisify(exec)` as `exec`.
        call = self._tree.outer(parent)[1] if parent.type == "arguments" else parent
        return (is_called or call != parent) and bool(self._tree.dotted(call))

    def _name(self, name: str, node: Node, parent: Node, arguments: list[Any] | None) -> None:
        snippet = self._snippet
        root, _, rest = name.partition(".")
        if self._judge_tool and root in snippet.listed("host_helpers"):
            return
        if self._judge_tool and root == "tools":
            self._call_tool(self._judge_tool, rest, arguments)
            return
        kind = snippet.kind("names", name)
        if kind == "environment":
            self._environment(name, node, parent, arguments)
        elif kind and kind != "unknown":
            self._act(kind, name, arguments)
        elif kind or snippet.knows_module(name):
            snippet.cannot_follow(name)
        else:
            snippet.add("run")
            if arguments is not None:
                self._library_call(name.rpartition(".")[2], arguments)

    def _call_tool(self, judge_tool: JudgeTool, tool: str, arguments: list[Any] | None) -> None:
        given = (arguments or [{}])[0]
        if arguments is None or not tool.isidentifier() or given == UNKNOWN_VALUE:
            self._snippet.cannot_follow("tools")
            return
        judge_tool(tool, given)
        is_partial = isinstance(given, dict | str) and UNKNOWN_VALUE in given
        if is_partial:
            self._snippet.unknown(f"computes a part of what it gives to `{tool}`")

    def _method(self, member: Node, method: str, arguments: list[Any]) -> None:
        """Judge a method of an object whose type is not known."""
        kind, owner = self._snippet.kind("methods", method), member.child_by_field_name("object")
        if owner and (opened := self._tree.opened_file(owner)) and kind in FILE_KINDS:
            self._snippet.touch(kind, opened)
        elif self._snippet.uses_libraries:
            self._library_call(method, arguments)

    def _library_call(self, function: str, arguments: list[Any]) -> None:
        first = _text(arguments, 0) or ""
        if function in self._snippet.listed("sql") and sql.looks_like_sql(first):
            nodes = self._tree.nodes
            self._snippet.found.spend(len(nodes) // 50)
            self._snippet.query(first, (source(n) for n in nodes if n.type == "string_fragment"))
        elif function in _HTTP_METHODS and "://" in first:
            self._snippet.request(function, first)
        elif function not in self._snippet.listed("built_in_methods"):
            self._snippet.guess(function)

    def _environment(
        self, name: str, node: Node, parent: Node, arguments: list[Any] | None
    ) -> None:
        variable: str | None = name.partition(".env.")[2].partition(".")[0]
        if name.startswith("Deno."):
            variable = _text(arguments or [], 0)
        if not (name.endswith(".length") or self._hides_value(node, parent)):
            variable = None if variable == UNKNOWN_VALUE else variable
            self._variables.append((variable, self._is_printed(parent)))

    def _is_printed(self, parent: Node) -> bool:
        while parent.type in _KEEPS_VALUE:
            self._snippet.found.spend()
            parent = self._tree.outer(parent)[1]
        if parent.type != "arguments":
            return False
        function = self._tree.outer(parent)[1].child_by_field_name("function")
        return self._tree.dotted(function).startswith(("console.", "process.stdout."))

    def _hides_value(self, node: Node, parent: Node) -> bool:
        """Whether a value is only set, tested, listed by its keys or given to a child process."""
        tree, field = self._tree, parent.child_by_field_name
        match parent.type:
            case "unary_expression" | "if_statement":
                return True
            case "binary_expression":
                return parent.children[1].type in _COMPARISONS
            case "ternary_expression":
                return field("condition") == node
            case "assignment_expression":
                return field("left") == node
            case "arguments":
                function = tree.outer(parent)[1].child_by_field_name("function")
                return tree.dotted(function) in ("Boolean", "Object.keys")
            case "spread_element":
                return self._is_child_environment(tree.outer(tree.outer(parent)[1])[1])
        return self._is_child_environment(parent)

    def _is_child_environment(self, pair: Node) -> bool:
        if pair.type != "pair" or source(pair.children[0]) != "env":
            return False
        holder = self._tree.outer(self._tree.outer(pair)[1])[1]
        call = self._tree.outer(holder)[1] if holder.type == "arguments" else holder
        function = self._tree.dotted(call.child_by_field_name("function"))
        return self._snippet.kind("names", function) in ("shell", "spawn")

    def _act(self, kind: str, name: str, given: list[Any] | None) -> None:
        """`given` is None if the function is passed on, and so may be called with anything."""
        snippet, arguments = self._snippet, [UNKNOWN_VALUE] * 2 if given is None else given
        first = _text(arguments, 0)
        options = next((value for value in arguments if isinstance(value, dict)), {})
        if kind == "open":
            kind = "read" if arguments[1:2] in ([], ["r"]) else "write"
        elif kind == "delete" and (options.get("recursive") or UNKNOWN_VALUE in arguments[1:]):
            kind = "delete_tree"
        if kind in FILE_KINDS:
            # A small number is a standard stream.
            if arguments[:1] not in ([0], [1], [2]):
                snippet.touch(kind, first, _text(arguments, 1))
        elif kind == "http":
            self._request(name.rpartition(".")[2], arguments, options)
        elif kind in ("shell", "spawn"):
            command = first if kind == "shell" else _argument_vector(arguments, options)
            snippet.spawn(command, options.get("cwd") and str(options["cwd"]))
        elif kind != "calc":
            snippet.add(kind)

    def _request(self, function: str, arguments: list[Any], options: dict[str, Any]) -> None:
        self._is_networked = True
        may_send = UNKNOWN_VALUE in options or (
            not options and arguments[1:] and function != "request"
        )
        method = str(options.get("method") or ("POST" if may_send else "GET"))
        if function in _HTTP_METHODS:
            method = function
        address = _text(arguments, 0) or options.get("url") or options.get("hostname")
        address = address or options.get("host")
        self._snippet.request(method.replace(UNKNOWN_VALUE, "POST"), address and str(address))


def _text(arguments: list[Any], at: int) -> str | None:
    value = arguments[at] if at < len(arguments) else None
    return value if isinstance(value, str) and value != UNKNOWN_VALUE else None


def _argument_vector(arguments: list[Any], options: dict[str, Any]) -> str | list[str]:
    """The command of `spawn("git", ["push"])`, `Bun.spawn(["git", "push"])` and their like."""
    given = [*arguments[:2], options.get("cmd"), options.get("args")]
    lists = [[value] if isinstance(value, str) else value for value in given]
    words = [str(word) for words in lists if isinstance(words, list) for word in words]
    return " ".join(words) if options.get("shell") else words
