"""The recipes that `make TARGET` runs: those of its prerequisites, and then its own.

With `GO = go` and `test: build`, the recipe line `@$(GO) test` gives `go test`, after the lines of
`build`. Variables, includes and conditions are followed as far as that is simple. They can all
depend on more than the file shows, so a recipe that they bear on is not whole.
"""

import re
from collections import defaultdict

from tierwatch.classifier.script_texts import MAX_SCRIPT_CHARS, Script, ScriptName
from tierwatch.scripts.files import Files, join
from tierwatch.scripts.shell import one_after_another

_FILE_NAMES = ("GNUmakefile", "makefile", "Makefile")
_MAX_DEPTH = 8
_MAX_TARGETS = 200
_ASSIGNMENT = re.compile(r"(?:(?:export|override) +)*+([\w.-]++)\s*+(:{0,3}=|[?+!]=)\s*(.*)")
_RULE = re.compile(r"([^:=]++)::?(?!=)([^;]*+)(?:;(.*))?")
_INCLUDE = re.compile(r"[-s]?include\s(.*)")
_CONDITION = re.compile(r"(ifn?eq|ifn?def|else|endif)\b")
_COMMENT = re.compile(r"(?<!\\)#.*")
_REFERENCE = re.compile(
    r"\$(?:[({]((?:[^(){}]|[({](?:[^(){}]|[({][^(){}]*+[)}])*+[)}])*+)[)}]|(.))"
)


def read(files: Files, name: ScriptName) -> Script | None:
    nearest = files.find(name.folder, [name.chosen] if name.chosen else _FILE_NAMES, upward=False)
    if nearest is None or files.read(nearest[1]) is None:
        return None
    makefile = _Makefile(files, name.folder)
    makefile.load(nearest[1])
    target = name.name or makefile.default_target()
    if target not in makefile.prerequisites:
        return None
    text = one_after_another(makefile.commands(target))
    return Script(text, nearest[1], name.folder, makefile.is_whole)


class _Makefile:
    def __init__(self, files: Files, folder: str) -> None:
        self.is_whole = True
        self.prerequisites: dict[str, list[str]] = defaultdict(list)
        self._files, self._folder = files, folder
        self._recipes: dict[str, list[str]] = defaultdict(list)
        self._variables: dict[str, str] = {}
        self._loaded: set[str] = set()
        self._visited: set[str] = set()
        self._chars_left = 20 * MAX_SCRIPT_CHARS

    def load(self, path: str) -> None:
        self._loaded.add(path)
        targets: list[str] | None = None
        lines = iter((self._files.read(path) or "").replace("\\\n", " ").split("\n"))
        for line in lines:
            if line.startswith("\t") and targets is not None:
                self._add_recipe(targets, line)
            elif not (code := _COMMENT.sub("", line).strip()):
                continue
            elif assignment := _ASSIGNMENT.fullmatch(code):
                # An assignment ends a rule, so an indented `export` after it is make's own.
                targets = None
                self._assign(*assignment.groups())
                self.is_whole &= not code.startswith("export")
            elif code.startswith("define "):
                body = iter(lambda: next(lines, "endef").strip(), "endef")
                self._variables[code.split()[1]] = "\n".join(each.lstrip("@-+") for each in body)
            elif include := _INCLUDE.fullmatch(code):
                targets = None
                self._include(self._expand(include[1]).split())
            elif not _CONDITION.match(code) and (rule := _RULE.fullmatch(code)):
                targets = self._add_rule(*rule.groups())
            else:
                self.is_whole = False
        # Make first runs any rule that remakes the file itself.
        self.is_whole &= path.rpartition("/")[2] not in self.prerequisites

    def default_target(self) -> str:
        first = next(
            (name for name in self.prerequisites if name[0] != "." and "%" not in name), ""
        )
        return self._variables.get(".DEFAULT_GOAL", first)

    def commands(self, target: str, depth: int = 0) -> list[str]:
        if target in self._visited:
            return []
        self._visited.add(target)
        if depth > _MAX_DEPTH or len(self._visited) > _MAX_TARGETS:
            self.is_whole = False
            return []
        needed = self.prerequisites.get(target, [])
        if target not in self._recipes and target not in self.prerequisites.get(".PHONY", ()):
            # A pattern rule, or one that is built into make, may apply.
            self.is_whole &= bool(needed) and not any("%" in name for name in self.prerequisites)
        commands = [line for name in needed for line in self.commands(name, depth + 1)]
        automatic = {"@": target, "<": "".join(needed[:1]), "^": " ".join(needed), "MAKE": "make"}
        own = [self._expand(line, automatic) for line in self._recipes.get(target, ())]
        return commands + [line.lstrip("@-+ \t") for line in own]

    def _assign(self, name: str, operator: str, value: str) -> None:
        # These run a command while the file is read, or change how recipes are run.
        if operator == "!=" or "shell" in value or "$(eval" in value or "$(file" in value:
            self.is_whole = False
        if name in ("SHELL", "MAKEFLAGS", "PATH", ".SHELLFLAGS", ".RECIPEPREFIX"):
            self.is_whole &= value in ("bash", "/bin/bash", "/bin/sh", "/usr/bin/env bash")
        if operator == "+=":
            value = f"{self._variables.get(name, '')} {value}"[:MAX_SCRIPT_CHARS]
        if operator != "?=" or (value and name not in self._variables):
            self._variables[name] = "$$VALUE" if operator == "!=" else value

    def _include(self, names: list[str]) -> None:
        self.is_whole = False
        for path in (join(self._folder, name) for name in names):
            if path not in self._loaded and len(self._loaded) < _MAX_DEPTH:
                self.load(path)

    def _add_rule(self, names: str, needed: str, command: str | None) -> list[str]:
        # Names that are computed cannot be told apart.
        targets = [name for name in self._expand(names).split()[:_MAX_TARGETS] if "$" not in name]
        # `target: NAME = value` sets a variable and names no prerequisite.
        self.is_whole &= "=" not in needed and not {".ONESHELL", ".DEFAULT"}.intersection(targets)
        words = [] if "=" in needed else self._expand(needed).replace("|", " ").split()
        for target in targets:
            self.prerequisites[target] += words[:_MAX_TARGETS]
        if command:
            self._add_recipe(targets, command)
        return targets

    def _add_recipe(self, targets: list[str], line: str) -> None:
        for target in targets:
            self._recipes[target].append(line)

    def _expand(self, text: str, automatic: dict[str, str] | None = None, depth: int = 0) -> str:
        def value(reference: re.Match[str]) -> str:
            name = reference[2] or reference[1]
            if name == "$" or name in (automatic or ()):
                return (automatic or {}).get(name, "$")
            self.is_whole = False
            if depth >= _MAX_DEPTH or self._chars_left < 0:
                return "$VALUE"
            if name.startswith("shell "):
                return f"$({self._expand(name[6:], automatic, depth + 1)})"
            if name in self._variables:
                return self._expand(self._variables[name], automatic, depth + 1)
            return f"${{{name}}}" if name.isidentifier() else "${VALUE}"

        self._chars_left -= len(text) + 20
        return _REFERENCE.sub(value, text)
