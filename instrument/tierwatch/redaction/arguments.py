"""Redacts a tool's arguments by their structure.

Example: in `{"password": "x", "content": "Dear Kim", "command": "mysql -px"}`, the password is
masked, a digest replaces the content, and the command becomes `mysql -p[REDACTED]`.
"""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from tierwatch.classifier.arguments import CODE, COMMAND, SQL
from tierwatch.redaction.argv import Find, secret_starts
from tierwatch.redaction.bodies import (
    is_patch,
    without_heredocs,
    without_hunks,
    without_quoted_hunks,
)
from tierwatch.redaction.fields import field_kinds, names_secret
from tierwatch.redaction.markers import MASK, omitted, replaced, shortening, was_altered
from tierwatch.redaction.names import Kind
from tierwatch.redaction.repeats import ReusedSecrets
from tierwatch.redaction.tools import ToolTraits, traits_of
from tierwatch.redaction.values import is_reference

_DEEPEST = 32
_LONGEST_JSON_TEXT = 256_000
_RUN_KEYS = frozenset((*COMMAND, *CODE, *SQL, "args"))
_QUERY_KEYS = ("params", "query", "query_params", "queryParams")


@dataclass(slots=True)
class ArgumentRedactor:
    """Redacts one call, and collects the secrets and bodies that it takes out."""

    mask_text: Callable[[str, list[str]], str]
    find: Find
    tool: ToolTraits
    keep_bodies: bool
    secrets: list[str] = field(default_factory=list)
    bodies: list[str] = field(default_factory=list)

    def redact(self, arguments: Any) -> Any:
        clean = self.scrub(arguments)
        return self._without_reuse(clean, ReusedSecrets(self.secrets)) if self.secrets else clean

    def _without_reuse(self, value: Any, reused: ReusedSecrets, may_run: bool = True) -> Any:
        if isinstance(value, dict):
            return {
                key: self._without_reuse(item, reused, self.tool.runs_text or key in _RUN_KEYS)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._without_reuse(item, reused, may_run) for item in value]
        if isinstance(value, str) and (spans := reused.find(value, may_run)):
            return self._mask(replaced(value, spans, lambda _: MASK))
        return value

    def scrub(self, value: Any, kind: Kind = "plain", depth: int = 0) -> Any:
        if type(value) is str:
            return self._in_json_text(self._string(value, kind), depth)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, (int, float)):
            if kind == "secret":
                return self._hide(str(value))
            if isinstance(value, int) or math.isfinite(value):
                return value
        if not isinstance(value, (dict, list, tuple)):
            return self._string(str(value), kind)
        if depth >= _DEEPEST:
            return shortening(len(value), "items")
        if isinstance(value, dict):
            return self._object(value, kind, depth + 1)
        if kind == "plain" and any(isinstance(item, str) for item in value):
            return self._argv([], list(value), depth + 1)
        return [self.scrub(item, kind, depth + 1) for item in value]

    def _mask(self, text: str) -> str:
        return self.mask_text(text, self.secrets)

    def _hide(self, secret: str) -> str:
        self.secrets.append(secret)
        # An error may repeat only a part, such as the token of `Bearer token`.
        self._mask(f"Authorization: {secret}" if " " in secret else secret)
        return MASK

    def _omit(self, body: str) -> str:
        if (mark := omitted(body)) != body:
            self.bodies.append(body)
        return mark

    def _string(self, text: str, kind: Kind, is_data: bool = False) -> str:
        if not text or text == MASK or (text.startswith("[shortened") and _is_mark(text)):
            return text
        if kind == "secret" and not is_reference(text):
            return self._hide(text)
        if not self.keep_bodies:
            # A shell runs every line of its command, even one that looks like part of a patch.
            if is_patch(text) and (is_data or kind != "plain" or not self.tool.is_shell):
                text = without_hunks(text, self._omit, may_run=kind == "plain")
            elif kind == "body":
                return self._omit(text)
            elif self.tool.may_wrap_tools and "tools.apply_patch(" in text:
                text = without_quoted_hunks(text, self._omit)
            elif "<<" in text:
                text = without_heredocs(text, self._omit_heredoc)
        return self._mask(text)

    def _omit_heredoc(self, body: str) -> str:
        # The rest of the command may use a secret that only the heredoc names.
        self._mask(body)
        return self._omit(body)

    def _in_json_text(self, text: str, depth: int) -> str:
        """Mask the secrets that only the structure of a JSON text gives away."""
        if not text.startswith(("{", "[")) or len(text) > _LONGEST_JSON_TEXT or depth >= _DEEPEST:
            return text
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            return text
        known = len(self.secrets)
        clean = replace(self, keep_bodies=True).scrub(value, "plain", depth + 1)
        # The text keeps its own spelling, unless a secret was found.
        found = len(self.secrets) > known and clean != value
        return json.dumps(clean, ensure_ascii=False) if found else text

    def _object(self, value: dict[Any, Any], outer: Kind, depth: int) -> dict[str, Any]:
        fields = {str(key): item for key, item in value.items()}
        program = fields.get("command") or fields.get("cmd")
        # A gateway's tool, such as `call_tool`, names the tool that its `arguments` are for.
        inner_tool = fields.get("tool") or fields.get("tool_name") or fields.get("name")
        clean = {}
        for key, kind in field_kinds(fields, outer, self.tool).items():
            item = fields[key]
            if program and kind == "plain" and key in ("args", "arguments"):
                item = self._following(program, item, depth)
            elif key in ("args", "arguments") and isinstance(inner_tool, str):
                item = replace(self, tool=traits_of(inner_tool[:512])).scrub(item, kind, depth)
            elif key in _QUERY_KEYS and isinstance(item, dict):
                item = self.scrub(self._query(item), kind, depth)
            else:
                item = self.scrub(item, kind, depth)
            clean[self._mask(key)] = item
        return clean

    def _query(self, parameters: dict[Any, Any]) -> dict[Any, Any]:
        """Mask the parameters, such as `appid`, that are secret only as part of a URL."""
        return {
            key: self._hide(item)
            if isinstance(item, str)
            and re.fullmatch(r"[\w-]{16,}", item)
            and self.find(f"?{key}={item}")
            else item
            for key, item in parameters.items()
        }

    def _following(self, program: Any, rest: Any, depth: int) -> Any:
        """Redact `args` together with `command`, since the program shows which ones are secret."""
        words = _as_words(program if isinstance(program, list) else str(program).split())
        if isinstance(rest, list) and depth < _DEEPEST:
            return self._argv(words, rest, depth + 1)
        if not isinstance(rest, str):
            return self.scrub(rest, "plain", depth)
        start = self._mask(" ".join(words)) + " "
        line = self._mask(start + self._string(rest, "plain"))
        return line.removeprefix(start) if line.startswith(start) else MASK

    def _argv(self, program: list[str], items: list[Any], depth: int) -> list[Any]:
        """Redact a list of words. A word may be secret because it follows a flag such as `-p`."""
        words = program + _as_words(items)
        if len(words) == len(items) == 2 and words[0][:1].isupper() and names_secret(words[0]):
            return [self.scrub(items[0], "plain", depth), self.scrub(items[1], "secret", depth)]
        starts = dict(secret_starts(words, self.find))
        clean = []
        for index, item in enumerate(items, len(program)):
            word = words[index]
            if (start := starts.get(index)) is not None and isinstance(item, str | int | float):
                clean.append(self._mask(word[:start] + self._hide(word[start:])))
            elif re.fullmatch(r"--[a-z-]*secrets?=[\w./:=,@-]+", word):
                # The whole command has shown that this flag only names a secret.
                flag, _, name = word.partition("=")
                clean.append(f"{flag}={self._mask(name)}")
            elif isinstance(item, str) and words[0] == "apply_patch":
                clean.append(self._string(item, "plain", is_data=True))
            else:
                clean.append(self.scrub(item, "plain", depth))
        return clean


def _as_words(items: list[Any]) -> list[str]:
    return [str(item) if isinstance(item, str | int | float) else "_" for item in items]


def _is_mark(text: str) -> bool:
    return text.count(" ") == 3 and text.endswith((" items]", " keys]")) and was_altered(text)
