"""What the names and expressions in JavaScript stand for, as far as the code itself shows.

After `const {rm: r} = require("node:fs/promises")`, the name `r` stands for `fs.rm`. Scopes are
not followed, so a name that is bound twice, or whose value is changed, stands for nothing known.
"""

import re
from functools import cache, partial
from typing import Any

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from tierwatch.classifier.code.snippet import UNKNOWN_VALUE
from tierwatch.classifier.findings import Findings
from tierwatch.classifier.rule_data import word_set

_listed = partial(word_set, "javascript.toml")

_MAX_DEPTH = 12
# These have the value of the expression inside them.
_TRANSPARENT = {"await_expression", "parenthesized_expression", "non_null_expression"}
_TRANSPARENT |= {"as_expression", "satisfies_expression", "template_substitution"}
MEMBERS = ("member_expression", "subscript_expression")
# The field that holds the names which a node binds or changes.
_BINDS = {
    **dict.fromkeys(("required_parameter", "optional_parameter"), "pattern"),
    **dict.fromkeys(("arrow_function", "catch_clause"), "parameter"),
    **dict.fromkeys(("assignment_expression", "augmented_assignment_expression"), "left"),
    **dict.fromkeys(("function_declaration", "function_expression", "class_declaration"), "name"),
    **dict.fromkeys(("generator_function_declaration", "enum_declaration"), "name"),
    "for_in_statement": "left",
    "update_expression": "argument",
}
_IMPORTS = ("require", "import")
_NAMES = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern")
_SAME_THING = re.compile(r"^(?:globalThis|global|window|self)\.|[./](?:promises|default)\b")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "\n": "", "\r": ""}


@cache
def _language() -> Language:
    """TypeScript's grammar reads JavaScript too."""
    return Language(tree_sitter_typescript.language_typescript())


def source(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def children(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"] if node else []


class Tree:
    def __init__(self, code: str, found: Findings) -> None:
        self._found = found
        root = Parser(_language()).parse(code.encode(errors="replace")).root_node
        self.is_valid = not root.has_error
        found.spend(root.descendant_count // 6)
        self.nodes = [root]
        # Asking a node for its parent costs a walk from the root.
        self._parents: dict[Node, Node] = {}
        for node in self.nodes:
            inner = node.named_children
            self._parents.update(dict.fromkeys(inner, node))
            self.nodes += inner
        # For each name that is bound exactly once: an expression, and the properties taken from it.
        self._bound: dict[str, tuple[Node, str] | None] = {}
        # The nodes that bind a name and do not use it.
        self.binders: set[Node] = set()
        for node in self.nodes:
            self._note_bindings(node)

    def outer(self, node: Node) -> tuple[Node, Node]:
        """The node with any `await` or parentheses around it, and what holds that."""
        while (parent := self._parents[node]).type in _TRANSPARENT:
            node = parent
        return node, parent

    def is_alias(self, declarator: Node) -> bool:
        """Whether every later use of the names that a declaration binds can be followed."""
        pending = [declarator.child_by_field_name("name")]
        for node in filter(None, pending):
            if node in self.binders and not self._bound.get(source(node)):
                return False
            pending += node.named_children
        return True

    def _note_bindings(self, node: Node) -> None:
        field = node.child_by_field_name
        if node.type == "variable_declarator":
            self._bind(field("name"), field("value"))
        elif node.type == "import_statement":
            for clause in children(node):
                self._bind(clause if clause.type == "import_clause" else None, node)
        elif node.type in _BINDS:
            self._bind(field(_BINDS[node.type]), None)
        elif node.type == "member_expression" and self.property(node) in _listed("mutators"):
            self._bind(node, None)

    def _bind(self, pattern: Node | None, value: Node | None, path: str = "") -> None:
        if pattern is None:
            return
        self._found.spend()
        field = pattern.child_by_field_name
        if pattern.type in _NAMES:
            name = source(pattern)
            path += f".{name}" if pattern.type.startswith("shorthand") else ""
            self._bound[name] = (value, path) if value and name not in self._bound else None
            self.binders.add(pattern)
        elif pattern.type in MEMBERS:
            changed = field("object")
            if changed and changed.type == "identifier" and source(changed) in self._bound:
                self._bound[source(changed)] = None
        elif pattern.type == "pair_pattern":
            key = self._key(field("key"))
            self._bind(field("value"), value if key else None, f"{path}.{key}")
        elif pattern.type == "import_specifier":
            self.binders.update(pattern.named_children)
            imported, *alias = children(pattern)
            self._bind((alias or [imported])[0], value, f".{self._key(imported)}")
        elif pattern.type.endswith("assignment_pattern"):
            self._bind(field("left"), None)
        else:
            is_followed = pattern.type not in ("array_pattern", "rest_pattern")
            for child in children(pattern):
                self._bind(child, value if is_followed else None, path)

    def _key(self, node: Node | None) -> str:
        if node is None or node.type == "computed_property_name":
            return ""
        return self.text(node) or "" if node.type == "string" else source(node)

    def property(self, member: Node, depth: int = 0) -> str:
        """The `b` of `a.b` or `a["b"]`, or "" if it is computed."""
        if member.type == "member_expression":
            return self._key(member.child_by_field_name("property"))
        index = self.value(member.child_by_field_name("index"), depth + 1)
        return "" if index is None or UNKNOWN_VALUE in str(index) else str(index)

    def module(self, node: Node, depth: int = 0) -> str | None:
        """The module that an `import` or `require` names, or None for any other node."""
        if node.type in ("import_statement", "export_statement", "import_require_clause"):
            named = node.child_by_field_name("source")
            return named and (self.text(named) or UNKNOWN_VALUE).removeprefix("node:")
        function = node.child_by_field_name("function") if node.type == "call_expression" else None
        if function and not function.named_child_count and source(function) in _IMPORTS:
            named = next(iter(self.arguments(node)), None)
            return (self.text(named, depth + 1) or UNKNOWN_VALUE).removeprefix("node:")
        return None

    def dotted(self, node: Node | None, depth: int = 0) -> str:
        """The global or imported name that an expression spells, or ""."""
        return _SAME_THING.sub("", self._dotted(node, depth)) if node and depth < _MAX_DEPTH else ""

    def _dotted(self, node: Node, depth: int) -> str:
        if node.type in _NAMES:
            name = source(node)
            bound = self._bound.get(name)
            if bound and (origin := self.dotted(bound[0], depth + 1)):
                return origin + bound[1]
            # A parameter in one function must not hide `process` from the rest of the code.
            return name if name not in self._bound or name in _listed("never_hidden") else ""
        if node.type in _TRANSPARENT:
            return self.dotted(next(iter(children(node)), None), depth + 1)
        if node.type in MEMBERS:
            owner = self.dotted(node.child_by_field_name("object"), depth + 1)
            return owner and f"{owner}.{self.property(node, depth) or UNKNOWN_VALUE}"
        if (module := self.module(node, depth)) is not None:
            return "JSON" if module.endswith(".json") else {"bun": "Bun"}.get(module, module)
        if self._function(node, depth) == "util.promisify":
            return self.dotted(next(iter(self.arguments(node)), None), depth + 1)
        return ""

    def _function(self, node: Node, depth: int) -> str:
        is_call = node.type == "call_expression"
        return self.dotted(node.child_by_field_name("function"), depth + 1) if is_call else ""

    def opened_file(self, node: Node) -> str | None:
        """The path of the `Bun.file(…)` that an expression stands for, if it does."""
        bound = self._bound.get(source(node)) if node.type == "identifier" else None
        call = bound[0] if bound else node
        if self._function(call, 0) != "Bun.file":
            return None
        return self.text(next(iter(self.arguments(call)), None)) or UNKNOWN_VALUE

    def arguments(self, call: Node) -> list[Node]:
        given = call.child_by_field_name("arguments")
        return [given] if given and given.type == "template_string" else children(given)

    def text(self, node: Node | None, depth: int = 0) -> str | None:
        value = self.value(node, depth)
        return value if isinstance(value, str) and value != UNKNOWN_VALUE else None

    def value(self, node: Node | None, depth: int = 0) -> Any:
        """The text, number, list or dictionary that an expression gives.

        What is not known is `$VALUE`, which is also a key of a dictionary that may have more.
        """
        if node is None:
            return None
        self._found.spend(1 + (node.end_byte - node.start_byte) // 500)
        if depth > _MAX_DEPTH:
            return UNKNOWN_VALUE
        inner, depth = children(node), depth + 1
        match node.type:
            case "string_fragment":
                return source(node)
            case "escape_sequence":
                return _unescape(source(node))
            case "string" | "template_string":
                return self._join("", inner, depth)
            case "number" if source(node).isdecimal():
                return int(source(node)[:18])
            case "true" | "false":
                return node.type == "true"
            case "array":
                return [self.value(item, depth) for item in inner]
            case "object":
                return self._object(inner, depth)
            case "binary_expression" if node.children[1].type == "+":
                return self._join("", inner, depth)
            case "call_expression":
                return self._result(node, depth)
            case kind if kind in _TRANSPARENT and inner:
                return self.value(inner[0], depth)
            case kind if kind in _NAMES and (bound := self._bound.get(source(node))):
                return UNKNOWN_VALUE if bound[1] else self.value(bound[0], depth)
        return "~" if self.dotted(node, depth) == "process.env.HOME" else UNKNOWN_VALUE

    def _object(self, entries: list[Node], depth: int) -> dict[str, Any]:
        known: dict[str, Any] = {}
        for entry in entries:
            if entry.type == "shorthand_property_identifier":
                known[source(entry)] = self.value(entry, depth)
            elif key := self._key(entry.child_by_field_name("key")):
                known[key] = self.value(entry.child_by_field_name("value"), depth)
            else:
                # A spread or a computed key may replace any entry before it.
                known = dict.fromkeys((*known, UNKNOWN_VALUE), UNKNOWN_VALUE)
        return known

    def _result(self, call: Node, depth: int) -> str:
        name, arguments = self._function(call, depth), self.arguments(call)
        if name in _listed("paths"):
            return self._join("/", arguments, depth)
        if name == "String.raw" and arguments and "${" not in source(arguments[0]):
            return source(arguments[0])[1:-1]
        known = {"os.homedir": "~", "os.tmpdir": "/tmp", "process.cwd": "."}
        return known.get(name, UNKNOWN_VALUE)

    def _join(self, separator: str, nodes: list[Node], depth: int) -> str:
        values = [self.value(node, depth) for node in nodes]
        texts = [str(v) if isinstance(v, str | int) else UNKNOWN_VALUE for v in values]
        self._found.spend(sum(map(len, texts)) // 500)
        rooted = [at for at, text in enumerate(texts) if separator and text.startswith("/")]
        return separator.join(texts[max(rooted, default=0) :])


def _unescape(escape: str) -> str:
    if escape[1] in "xu" and len(escape) > 2:
        return chr(min(int(escape[2:].strip("{}"), 16), 0x10FFFF))
    return _ESCAPES.get(escape[1], escape[1:])
