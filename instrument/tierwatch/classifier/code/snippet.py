"""What the readers of Python and JavaScript share: turning a known function into an effect.

Each reader resolves an expression to a dotted name, such as `shutil.rmtree` or `fs.rmSync`. The
language's file in `data/` gives that name a kind, such as `delete_tree`, which is judged here.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache

from tierwatch.classifier import files, http, sql
from tierwatch.classifier.effects import EFFECTS, T3, T4
from tierwatch.classifier.findings import Findings, LimitError, fingerprint
from tierwatch.classifier.inference import effect_of_words, is_secret_name
from tierwatch.classifier.names import words_of
from tierwatch.classifier.rule_data import Choices, word_lists, word_set
from tierwatch.vocabulary import Basis, Operation

JudgeCommand = Callable[[str | list[str]], None]

MAX_CODE_CHARS = 100_000
# Stands for a value that is only known when the code runs.
UNKNOWN_VALUE = "$VALUE"
FILE_KINDS = ("read", "list", "write", "delete", "delete_tree", "copy", "move")


class Snippet:
    """Records what one piece of code does."""

    def __init__(
        self, found: Findings, language: str, subject: str, judge_command: JudgeCommand
    ) -> None:
        self.found, self.subject, self._judge_command = found, subject, judge_command
        self._data, self._target = f"{language}.toml", f"code:{language}"
        self.uses_libraries = False

    @contextmanager
    def reading(self, code: str) -> Iterator[None]:
        """Tie the risky parts that are found meanwhile to this code, for an approval."""
        if len(code) > MAX_CODE_CHARS:
            raise LimitError
        found, start = self.found, len(self.found.parts)
        self.add("calc")
        yield
        identity = fingerprint(code)
        for part in found.parts[start:]:
            # Neither `code:python` nor a name that is computed says what the code acts on.
            if part.tier >= T3 and (part.target == self._target or "$" in part.target):
                part.detail, part.scope = identity, f"{part.scope} {found.folder_scope()}"

    def kind(self, group: str, name: str) -> str:
        return _kind(self._data, group, name)

    def listed(self, name: str) -> frozenset[str]:
        return word_set(self._data, name)

    def knows_module(self, name: str) -> bool:
        return name.partition(".")[0] in _modules(self._data)

    def add(self, kind: str) -> None:
        self.uses_libraries |= kind == "run"
        self.found.add(kind, self._target, self.subject)

    def unknown(self, why: str) -> None:
        self.found.operations.update(EFFECTS["run"].operations)
        self.found.unknown(self._target, self.subject, why)

    def cannot_follow(self, name: str) -> None:
        self.unknown(f"uses `{name}` in a way that cannot be followed")

    def guess(self, function: str) -> None:
        """A call into an unlisted library is T3, and a name such as `delete_bucket` raises that.

        Only a leading verb counts. `UploadLimit()` makes an object, and `max_upload()` is a value.
        """
        words = words_of(function)
        if len(words) < 2 or function[0].isupper() or not effect_of_words(words[:1]):
            return
        kind = effect_of_words(words)
        if kind and EFFECTS[kind].tier >= T4:
            self.found.add(kind, self._target, self.subject, Basis.INFERRED)

    def touch(self, kind: str, first: str | None, second: str | None = None) -> None:
        """Judge one of `FILE_KINDS`. A path is None if the code does not show it."""
        found, subject, path = self.found, self.subject, first or files.UNKNOWN_PATH
        if kind == "read" and "://" in path:
            http.request(found, "GET", path, subject)
        elif kind in ("read", "list", "copy"):
            files.read(found, path, subject, contents=kind != "list")
        elif kind == "write":
            files.write(found, path, subject)
        else:
            files.delete(found, path, subject, recursive=kind == "delete_tree")
        if kind in ("copy", "move"):
            files.write(found, second or files.UNKNOWN_PATH, subject)

    def read_variable(self, variable: str | None, *, networked: bool, shown: bool = False) -> None:
        """Judge a read of one environment variable, or of all of them."""
        if not is_secret_name(variable or "secret"):
            return
        # Code that uses a client library reads a named secret to sign in, and not to show it.
        used = variable and not shown and (networked or self.uses_libraries)
        self.found.operations.add(Operation.SECRET_READ)
        self.found.add("login" if used else "secret", f"env:{variable or '*'}", self.subject)

    def request(self, method: str, url: str | None) -> None:
        http.request(self.found, method, url or "$URL", self.subject)

    def query(self, statement: str, strings: Iterable[str]) -> None:
        """Judge SQL. Any of the code's other `strings` may name the database."""
        places = [s for s in strings if s != statement and ("=" in s or " " not in s)]
        sql.judge(self.found, statement, "default", self.subject, places)

    def spawn(self, command: str | list[str] | None, folder: str | None = None) -> None:
        found, directory = self.found, self.found.directory
        if folder:
            found.directory = files.locate(found, folder)
        self._judge_command(command or "$COMMAND")
        found.directory = directory


@lru_cache(maxsize=1024)
def _kind(data: str, group: str, name: str) -> str:
    return next((kind for kind, names in _kinds(data, group) if name in names), "")


@cache
def _kinds(data: str, group: str) -> list[tuple[str, Choices]]:
    return [(kind, Choices(names.split())) for kind, names in word_lists(data)[group].items()]


@cache
def _modules(data: str) -> set[str]:
    """The modules of which anything is known."""
    lists = word_lists(data)["names"].values()
    roots = {name.partition(".")[0].rstrip("*") for names in lists for name in names.split()}
    return roots - {""}
