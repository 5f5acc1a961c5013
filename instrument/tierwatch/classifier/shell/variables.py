"""Follows shell variables that hold a path, as in `out=$(mktemp); git diff > "$out"`.

Any branch or loop may run, so a variable is followed only if the text sets it in one place.
"""

import re

from tierwatch.classifier.inference import is_secret_name
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.shell.syntax import Command

# This stands for the name that `mktemp` makes up.
_NEW_FILE = "/tmp/tmp.XXXXXX"
_MKTEMP = lazy_regex(
    r"\$\(mktemp(?: -[dqu]+| --directory| -d?t [\w.-]+| --suffix[= ][\w.]+"
    r'| "?(?:/tmp|\$\{TMPDIR:-/tmp\})/[\w.-]+"?)*\)'
)
# These make a name unique, and cannot lead out of its folder.
_UNIQUE = lazy_regex(r"\$\$|\$RANDOM\b|\$\(date \+[%YmdHMSsFN_-]+\)")
_REFERENCE = lazy_regex(r"\$(?:(\w+)|\{(\w+)\}|\{(TMPDIR):-/tmp\})")
_PATH_ASSIGNMENT = lazy_regex(r"(\w+)=((?:~|\$HOME)?[\w.@+-]*/[\w./@+-]*)")


class PathVariables:
    def __init__(self, text: str) -> None:
        self._text = text
        self._makes_names = "mktemp" in text or ("/tmp/" in text and bool(_UNIQUE.search(text)))
        self._values = {"TMPDIR": "/tmp"} if "TMPDIR" in text and not self._is_set("TMPDIR") else {}

    def fill_in(self, command: Command) -> None:
        """Put known paths into the command, and note those that it assigns."""
        if self._values or self._makes_names:
            command.words[:] = [self._filled(word, command) for word in command.words]
            command.redirects[:] = [(op, self._filled(to, command)) for op, to in command.redirects]
        words = command.words[1:] if command.words[:1] == ["export"] else command.words
        if len(words) == 1 and (match := _PATH_ASSIGNMENT.fullmatch(words[0])):
            name, path = match.groups()
            if len(self._values) < 32 and not is_secret_name(name) and self._is_set(name) == 1:
                self._values[name] = path

    def _is_set(self, name: str) -> int:
        """How often the text has the name without a `$`, as `=`, `for`, `read` and `unset` do."""
        return len(re.findall(rf"(?<![$\w/.-])(?<!\$\{{){name}(?![\w/.-])", self._text))

    def _filled(self, word: str, command: Command) -> str:
        def value(reference: re.Match[str]) -> str:
            name = reference[reference.lastindex or 0]
            # In single quotes, the parser sees no variable.
            return (
                self._values.get(name, reference[0]) if name in command.variables else reference[0]
            )

        if "$" not in word:
            return word
        word = _REFERENCE.sub(value, _MKTEMP.sub(_NEW_FILE, word))
        return _UNIQUE.sub("XXXXXX", word) if "/tmp/" in word else word
