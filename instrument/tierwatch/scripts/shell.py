"""Shell scripts, and the shell text that the other readers put together."""

import re
from collections.abc import Iterable

from tierwatch.classifier.findings import Findings, LimitError
from tierwatch.classifier.production import DEFAULT_MARKS, Production
from tierwatch.classifier.script_texts import Script, ScriptName
from tierwatch.classifier.shell import syntax
from tierwatch.scripts.files import Files

_SHELL_SHEBANG = re.compile(r"#!.*\b(?:ba|z|da|k|a)?sh\b")
_COMMENT_LINE = re.compile(r"^[ \t]*#.*\n?", re.MULTILINE)


def read(files: Files, name: ScriptName) -> Script | None:
    text = files.read(name.name)
    if text is None or not is_shell(text):
        return None
    is_sure = text.startswith("#!") or name.name.endswith((".sh", ".bash", ".zsh"))
    has_extension = "." in name.name.rpartition("/")[2]
    return Script(text, name.name, name.folder, is_sure) if is_sure or not has_extension else None


def is_shell(text: str) -> bool:
    """Whether text names no other interpreter."""
    return not text.startswith("#!") or bool(_SHELL_SHEBANG.match(text))


def one_after_another(texts: Iterable[str]) -> str:
    """Give each text a shell of its own, so that its `cd` does not last."""
    return "".join(f"(\n{text}\n)\n" for text in texts if text.strip())


def without_comments(text: str) -> str:
    """Drop the lines that are comments, unless one of them is inside quotes or a here-document."""
    bare = _COMMENT_LINE.sub("", text)
    try:
        return bare if bare == text or _commands(bare) == _commands(text) else text
    except LimitError:
        return text


def _commands(text: str) -> list[object]:
    pending = syntax.Parser(text, Findings(Production(DEFAULT_MARKS), "", "")).parse()
    for item in pending:
        pending += item if isinstance(item, list) else ()
    return [(c.words, c.redirects, c.stdin) for c in pending if isinstance(c, syntax.Command)]
