"""Fits a script's text to one run of it: its arguments, its own path, and the branches it takes.

For `./dev.sh test`, the `deploy)` arm of `case "$1"` is left out, and so is a function that only
that arm calls. Blocks are recognised by their layout. That can be fooled, so text from which
anything was left out never lowers a call.
"""

import posixpath
import re
import shlex
from fnmatch import fnmatchcase

_OWN_PATH = r'"?(?:\$0|\$\{0\}|\$BASH_SOURCE|\$\{BASH_SOURCE(?:\[0\])?(?::-\$0)?\})"?'
_OWN_FOLDER = re.compile(rf"\$\( ?dirname (?:-- )?{_OWN_PATH} ?\)|\$\{{0%/\*\}}")
_FULL_PATH = re.compile(
    r'\$\( ?cd (?:-P |-- )*"?(/[\w./@+-]*)"?[^()\n]{0,30}?(?:&&|;) ?pwd(?: -P)? ?\)'
)
_TOP_LEVEL = "$(git rev-parse --show-toplevel)"
_FIRST_ARGUMENT = r'"?\$\{?1(?::?-"?(?P<default>[\w-]*)"?)?\}?"?'
_ALIAS = re.compile(rf"^[ \t]*(?:local )?(?P<name>\w+)={_FIRST_ARGUMENT}$", re.MULTILINE)
_CASE = re.compile(
    r'^(?P<indent>[ \t]*+)case "?\$\{?(?P<name>\w+)(?::?-(?P<default>[\w-]*))?\}?"? in\n'
    r"(?P<arms>(?:.*+\n){1,500}?)(?P=indent)esac",
    re.MULTILINE,
)
_ARM = re.compile(
    r"^[ \t]*+\(?(?P<patterns>[^()\n]++)\).*?(?:;;(?!&)|\Z)", re.DOTALL | re.MULTILINE
)
_IF = re.compile(
    r'^(?P<indent>[ \t]*+)(?:el)?if \[\[? "?\$\{?(?P<name>\w+)(?::?-)?\}?"? ==? '
    r"""["']?(?P<value>[\w-]+)["']? \]\]?; ?then\n"""
    r"(?P<body>(?:.*+\n){1,500}?)(?=(?P=indent)(?:fi|else|elif)\b)",
    re.MULTILINE,
)
_FUNCTION = re.compile(
    r"^(?:function (?P<named>[\w:-]+)(?: ?\(\))?|(?P<name>[\w:-]+) ?\(\))\s\{"
    r"(?:.*\}[ \t]*$|.*+\n(?:.*+\n){0,500}?\})",
    re.MULTILINE,
)
_COMMAND_WORD = re.compile(
    r"""(?:^|[;&|(){`!]|\b(?:then|do|else|if|elif|while|until|time)\b|\btrap ['"]?)[ \t]*+"""
    r"(?=([\w:-]+))",
    re.MULTILINE,
)
# Help texts name functions without calling them.
_PRINTED = re.compile(
    r"""\b(?:echo|printf)(?: -e)? (?:"(?:[^"`$]|\$(?!\())*+"|'[^']*+')"""
    r"""|\bcat <<-? ?['"]?(\w+).*+\n(?:.*+\n){0,200}?\s*\1$""",
    re.MULTILINE,
)
_ARGUMENTS = re.compile(r'"\$[@*]"|"\$\{@\}"|\$[@*]')
_CHANGES_ARGUMENTS = re.compile(r"\bshift\b|\bset --|\(\)|\bfunction\b")


def fit(text: str, path: str, workspace: str, arguments: list[str]) -> tuple[str, bool]:
    """The text for this run, and whether all of the script is still in it."""
    if "$" in text:
        text = _OWN_FOLDER.sub(lambda _: posixpath.dirname(f"{workspace}/{path}"), text)
        text = _FULL_PATH.sub(r"\1", text).replace(_TOP_LEVEL, workspace)
    fitted = text
    if not any("$" in argument for argument in arguments):
        fitted = _without_unused_functions(_without_other_branches(text, arguments), arguments)
    is_whole = fitted == text
    if not _CHANGES_ARGUMENTS.search(fitted):
        fitted = _ARGUMENTS.sub(lambda _: shlex.join(arguments), fitted)
    return fitted, is_whole


def _without_other_branches(text: str, arguments: list[str]) -> str:
    if "$1" not in text and "${1" not in text:
        return text
    # The variables that hold the first argument, each with its value if there is none.
    defaults = {"1": ""} | {
        alias["name"]: alias["default"] or "" for alias in _ALIAS.finditer(text)
    }

    def case(block: re.Match[str]) -> str:
        if block["name"] not in defaults:
            return block[0]
        # After `shift`, any argument may be the first.
        values = set(arguments or [block["default"] or defaults[block["name"]]])

        def arm(match: re.Match[str]) -> str:
            patterns = [each.strip(" \"'") for each in match["patterns"].split("|")]
            taken = {value for value in values for each in patterns if fnmatchcase(value, each)}
            values.difference_update(taken)
            return match[0] if taken else ""

        return block[0].replace(block["arms"], _ARM.sub(arm, block["arms"]) + "\n")

    def branch(block: re.Match[str]) -> str:
        name = block["name"]
        if name not in defaults or block["value"] in (arguments or [defaults[name]]):
            return block[0]
        return block[0].removesuffix(block["body"]) + ":\n"

    return _IF.sub(branch, _CASE.sub(case, text))


def _without_unused_functions(text: str, arguments: list[str]) -> str:
    unused = {match["named"] or match["name"]: match[0] for match in _FUNCTION.finditer(text)}
    # A script may call the function that its argument names, as with `cmd_$1`.
    pending = [_FUNCTION.sub("", text)]
    pending += [unused.pop(name) for name in list(unused) if name.endswith(tuple(arguments))]
    for code in pending if unused else ():
        words = _COMMAND_WORD.findall(_PRINTED.sub("", code))
        pending += [unused.pop(word) for word in words if word in unused]
    for definition in unused.values():
        text = text.replace(definition, "")
    return text
