"""What the names and expressions in Python code stand for, as far as the code itself shows."""

import ast
from functools import partial

from tierwatch.classifier.code.snippet import UNKNOWN_VALUE
from tierwatch.classifier.findings import Findings
from tierwatch.classifier.rule_data import word_set

name_list = partial(word_set, "python.toml")
_KEEPS_VALUE = (ast.JoinedStr, ast.FormattedValue, ast.BinOp, ast.BoolOp, ast.Tuple, ast.Dict)


class Tree:
    def __init__(self, module: ast.Module, found: Findings) -> None:
        self._found = found
        self.nodes = list(ast.walk(module))
        found.spend(len(self.nodes) // 4)
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        # Each imported name, with the dotted name that it stands for.
        self.imported: list[tuple[str, str]] = []
        # The value of each name that is bound exactly once.
        self.values: dict[str, ast.expr | None] = {}
        for node in self.nodes:
            self._bind(node)
        self.imports = dict(self.imported)

    def _bind(self, node: ast.AST) -> None:
        if isinstance(node, ast.ImportFrom):
            self.imported += [(a.asname or a.name, f"{node.module}.{a.name}") for a in node.names]
        elif isinstance(node, ast.Import):
            for alias in node.names:
                name = alias.asname or alias.name.partition(".")[0]
                self.imported.append((name, alias.name if alias.asname else name))
        elif isinstance(node, ast.arg):
            self.values[node.arg] = None
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            parent = self.parents[node]
            value = parent.value if isinstance(parent, ast.Assign) else None
            self.values[node.id] = None if node.id in self.values else value

    def dotted(self, node: ast.expr) -> str:
        """The imported name that an expression spells, or ""."""
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            self._found.spend()
            attributes.insert(0, node.attr)
            node = node.value
        if isinstance(node, ast.Name) and node.id in self.imports:
            return ".".join([self.imports[node.id], *attributes])
        return f"builtins.{node.id}" if isinstance(node, ast.Name) and not attributes else ""

    def is_only_tested(self, node: ast.AST) -> bool:
        """Whether a value only decides something, as in `bool(value)` or `a if value else b`."""
        match self.parents[node]:
            case ast.Call(func=function):
                return self.dotted(function) in ("builtins.bool", "builtins.len")
            case ast.If(test=test) | ast.IfExp(test=test):
                return test is node
            case parent:
                return isinstance(parent, ast.Compare | ast.UnaryOp)

    def is_printed(self, node: ast.AST, *, through_name: bool = True) -> bool:
        """Whether a value goes to `print`, alone or in a text, directly or under one name."""
        while isinstance(parent := self.parents[node], _KEEPS_VALUE):
            self._found.spend()
            node = parent
        match parent:
            case ast.Assign(targets=[ast.Name(id=name)]) if through_name:
                self._found.spend(len(self.nodes) // 50)
                uses = [n for n in self.nodes if isinstance(n, ast.Name) and n.id == name]
                return any(self.is_printed(use, through_name=False) for use in uses)
            case ast.Call(func=function):
                return self.dotted(function) == "builtins.print"
        return False

    def text(self, node: ast.expr | None, depth: int = 0) -> str | None:
        """The text or path that an expression gives, with `$VALUE` for what is not known."""
        if node is None or depth > 8:
            return None

        def join(separator: str, nodes: list[ast.expr]) -> str:
            self._found.spend(len(nodes))
            texts = [self.text(each, depth + 1) or UNKNOWN_VALUE for each in nodes]
            self._found.spend(sum(map(len, texts)) // 100)
            rooted = [at for at, text in enumerate(texts) if separator and text.startswith("/")]
            return separator.join(texts[max(rooted, default=0) :])

        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.Name(id=name):
                return self.text(self.values.get(name), depth + 1)
            case ast.JoinedStr(values=values):
                return join("", values)
            case ast.FormattedValue(value=value):
                return self.text(value, depth + 1)
            case ast.BinOp(left=left, op=ast.Add() | ast.Div() as operator, right=right):
                return join("/" if isinstance(operator, ast.Div) else "", [left, right])
            case ast.Call(func=function, args=arguments):
                name = self.dotted(function)
                if name == "pathlib.Path.home":
                    return "~"
                if name in name_list("paths"):
                    return join("/", arguments) or "."
                if isinstance(function, ast.Attribute) and function.attr in name_list("same_path"):
                    return self.text(function.value, depth + 1)
        return None
