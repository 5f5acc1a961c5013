"""Tells which settings a `grep` picks from lines of `NAME=value`."""

import re

from tierwatch.classifier.inference import may_name_a_secret
from tierwatch.classifier.names import words_of
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.rule_data import word_set

SETTINGS_FILE = lazy_regex(r"env:\*|.*(\.env(\.[\w.-]+|\.?\*)?|\.dev\.vars|\.npmrc)")
# Other flags, such as `-v` and `-A5`, show lines that do not match.
_PLAIN_FLAG = lazy_regex(r"-[iEFwnhHsr]+|-m\d+|--color(=\w+)?")
# Settings that start with one of these usually include a credential.
_SERVICE = lazy_regex(
    "aws|azure|gcp|google|openai|anthropic|stripe|git(hub|lab)|key|db|gemini|openrouter|slack"
    "|supabase|cloudflare|twilio|sendgrid|database|postgres|mongo|redis|^(api|ur[il])_?$",
    re.IGNORECASE,
)
_BETWEEN_NAMES = lazy_regex(r"\\?\|")
_NAME = lazy_regex(r"(?:\^|\\?\()*(\w\w[\w-]*(?:\.\*\w+)?)(?:=|\\?\))*")


def searched_names(words: list[str]) -> list[str]:
    """`A` and `B` for `grep -E '^(A|B)='`. It is empty if the command may show any other line."""
    if words[:1] not in (["grep"], ["egrep"], ["rg"]):
        return []
    given = [word for word in words[1:] if not _PLAIN_FLAG.fullmatch(word)]
    patterns: list[str] = []
    while given[:1] == ["-e"]:
        patterns, given = patterns + given[1:2], given[2:]
    if any(word.startswith("-") for word in given):
        return []
    choices = _BETWEEN_NAMES.split("|".join(patterns or given[:1])[:1000])
    names = [match[1] for choice in choices if (match := _NAME.fullmatch(choice))]
    return names if len(names) == len(choices) else []


def may_pick_secrets(names: list[str]) -> bool:
    return any(_SERVICE.search(name) or may_name_a_secret(name) for name in names)


def effect_of_search(words: list[str]) -> str:
    """What a search of a file such as `.env` shows, or "" if that is likely to be a secret.

    `grep LOG_LEVEL` picks a harmless setting. `grep MAILER` may also show `MAILER_PASSWORD`.
    """
    names = searched_names(words)
    others = [name for name in names if not _is_harmless(name)]
    if not names or may_pick_secrets(others):
        return ""
    return "expose" if others else "setting"


def _is_harmless(name: str) -> bool:
    words = words_of(name)
    endings = {"_".join(words[-1:]), "_".join(words[-2:])}
    return bool(endings & word_set("words.toml", "settings")) and not may_name_a_secret(name)
