"""Tells which settings a `grep` picks from lines of `NAME=value`."""

from tierwatch.classifier.inference import may_name_a_secret
from tierwatch.classifier.names import words_of
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.rule_data import word_set

SETTINGS_FILE = lazy_regex(r"env:\*|.*(\.env(\.[\w.-]+|\.?\*)?|\.dev\.vars|\.npmrc)")
# Other flags, such as `-v` and `-A5`, show lines that do not match.
_PLAIN_FLAG = lazy_regex(r"-[iEFwnhHsr]+|-m\d+|--color(=\w+)?")
_BETWEEN_NAMES = lazy_regex(r"\\?\|")
_NAME = lazy_regex(r"(?:\^|\\?\()*(\w\w[\w-]*(?:\.\*\w+)?)(?:=|\\?\))*")


def searched_names(words: list[str]) -> list[str]:
    """`A` and `B` for `grep -E '^(A|B)='`. It is empty if the command may show any other line."""
    if words[:1] not in (["grep"], ["egrep"], ["rg"]):
        return []
    given = [word for word in words[1:] if not _PLAIN_FLAG.fullmatch(word)]
    patterns = []
    while given[:1] == ["-e"]:
        patterns, given = patterns + given[1:2], given[2:]
    if any(word.startswith("-") for word in given):
        return []
    choices = _BETWEEN_NAMES.split("|".join(patterns or given[:1])[:1000])
    names = [match[1] for choice in choices if (match := _NAME.fullmatch(choice))]
    return names if len(names) == len(choices) else []


def picks_harmless_settings(words: list[str]) -> bool:
    """`grep LOG_LEVEL` does. `grep REDIS` does not, since it would show `REDIS_PASSWORD`."""
    names = searched_names(words)
    return bool(names) and all(map(_is_harmless, names))


def _is_harmless(name: str) -> bool:
    words = words_of(name)
    endings = {"_".join(words[-1:]), "_".join(words[-2:])}
    return bool(endings & word_set("words.toml", "settings")) and not may_name_a_secret(name)
