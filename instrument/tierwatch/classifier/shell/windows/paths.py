"""Spells Windows paths as the rules for files expect them."""

import re

from tierwatch.classifier.regex import lazy_regex

_FOLDERS = {
    "home": "~",
    "userprofile": "~",
    "homepath": "~",
    "appdata": "~/AppData/Roaming",
    "localappdata": "~/AppData/Local",
    "temp": "/tmp",
    "tmp": "/tmp",
    "systemdrive": "C:",
    "systemroot": "C:/Windows",
    "windir": "C:/Windows",
    "programfiles": "C:/Program Files",
    "programdata": "C:/ProgramData",
    "pwd": ".",
    "cd": ".",
}
_LEADING_VARIABLE = lazy_regex(r"\$\{?(?:env:)?(\w+)\}?(?=[\\/]|$)", re.IGNORECASE)
_PATH = lazy_regex(r"(?:[A-Za-z]:|[\w.$:{}~*@=-]*)(?:[\\/][\w .$:{}~*()@+-]*)+")
_PROVIDER = lazy_regex(r"(hk\w\w|cert|wsman|registry:|function|alias):", re.IGNORECASE)


def to_posix(word: str) -> str:
    r"""`$env:USERPROFILE\.aws` gives `~/.aws`. A word that is no path stays as it is."""
    if (variable := _LEADING_VARIABLE.match(word)) and variable[1].lower() in _FOLDERS:
        word = _FOLDERS[variable[1].lower()] + word[variable.end() :]
    if "\\" in word and (word[1:3] == ":\\" or _PATH.fullmatch(word[:4096])):
        word = word.replace("\\", "/")
    # The registry and the certificate store are no part of the workspace.
    return f"/{word}" if _PROVIDER.match(word) else f"{word}/" if word[1:] == ":" else word
