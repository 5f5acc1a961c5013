"""Follows a secret through pipes and variables, to tell whether the call ever shows it.

`env | cut -d= -f1` only lists names. `gh auth token | docker login --password-stdin` uses a secret.
Every route that is not recognised here counts as showing it.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from tierwatch.classifier import files
from tierwatch.classifier.effects import EFFECTS
from tierwatch.classifier.findings import Findings, Part
from tierwatch.classifier.http import host_of
from tierwatch.classifier.inference import is_secret_name
from tierwatch.classifier.names import words_of
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.searches import SETTINGS_FILE, effect_of_search
from tierwatch.classifier.shell.programs import find_program
from tierwatch.classifier.shell.syntax import ASSIGNMENT, Command, Script
from tierwatch.vocabulary import Basis, Operation

_SHOWN, _HIDDEN, _USED = "secret", "names", "use_secret"
_LOOKING = [EFFECTS[kind] for kind in ("read", "names", "calc")]
_GREP = "(?:e?grep|rg)"
# These patterns match a command's words, joined by spaces.
_KEEPS_LINES = lazy_regex(rf"(sort|uniq|head|tail|cat|{_GREP})( -[iEFvun\d]+| [^-]\S*)*")
_COUNTS = lazy_regex(rf"wc( -\w+)*|{_GREP} -[iEFv]*[cq][iEFv]* [^-]\S*")
_MASKS_VALUES = lazy_regex(
    r"(?:cut (?:-d ?= -f ?1|-f ?1 -d ?=)"
    r"""|awk -F ?= (?:(?:!?/[^/]*/|NF(?: ?> ?[01])?) ?)?\{ ?print \$1(?: ?"[^"]*")? ?\}"""
    r"|sed(?: -[Ern]+)*(?: -e)? s(?P<end>[/|#])"
    r"(?:=\.[*+]|\\?\(=\\?\)\.\*|\^?\\?\((?:\[\^=\]|\[[A-Za-z0-9_-]+\])\\?[*+](?:=\\?\)|\\?\)=)\.\*)"
    r"\$?(?P=end)(?:\\1|(?!(?P=end))[^&\\])*(?P=end)[gp]*"
    rf"|{_GREP}(?: -E)? -[Eh]*o[Eh]*(?: -E)? \^(?:\[\^=\]|\[[A-Za-z0-9_-]+\][*+]?)+[*+]?=?"
    r")(?: [^-\s]\S*)*"
)
_PICKS_SETTINGS = lazy_regex(
    rf"{_GREP}(?: -[Eihn]+)* (\^\w+=?(?:\\?\|\^\w+=?)*|\^\([\w|]+\)=)( [^-]\S*)*"
)
_FILTER = lazy_regex(rf"{_GREP}|head|tail|cut|tr|sed|awk|jq|base64|sort|wc|uniq|cat")
_TAKES_CREDENTIAL = lazy_regex(r"\S+ (\S+ )*login .*--(password-stdin|with-token)\b|gh secret set ")
_SAVES_ITSELF = lazy_regex(r"-[io]$|--?(out|in-place)")
_TRACES = lazy_regex(
    r"(set|(ba|z)?sh) .*(-[a-z]*x|xtrace)|curl .*(-[a-zA-Z]*v\b|--verbose|--trace)"
    # With these flags, another machine than the named one may get the request.
    r"|curl .*(-x |--proxy |--resolve |--connect-to )"
)
_AUTHORIZATION = lazy_regex(r"""headers=\{\s*['"]Authorization['"]: ?['"]\w+ \$\{?\w+\}?['"]""")
_URL = lazy_regex(r"""https?://[^\s'"]+""")
_CREDENTIAL_FLAGS = ("-H", "--header", "-u", "--user", "--oauth2-bearer")
# The domains that a program's own credential is meant for.
_OWN_DOMAINS = {
    "gh": ("github.com", "githubusercontent.com", "ghcr.io"),
    "glab": ("gitlab.com",),
    "gcloud": ("googleapis.com", "gcr.io", "pkg.dev"),
    "az": ("azure.com", "microsoft.com", "azurecr.io"),
    "heroku": ("heroku.com",),
}


def lower_if_not_shown(found: Findings, script: Script, source: Command, parts: list[Part]) -> None:
    """`parts` are those of the command `source`, and one of them reveals a secret."""
    secrets = [part for part in parts if part.effect.does == EFFECTS[_SHOWN].does]
    others = [
        p for p in parts if p.effect.does != EFFECTS[_SHOWN].does and p.effect not in _LOOKING
    ]
    if not secrets or any(part.basis is Basis.POLICY for part in secrets):
        return
    stays_secret = all(
        p.target[:5] == "file:" and files.holds_secrets(p.target[5:]) for p in others
    )
    is_copy = source.words[:1] == ["cp"] and others and stays_secret
    if is_copy or _TAKES_CREDENTIAL.match(_text(source)):
        kind = _USED
    elif not stays_secret:
        return
    else:
        is_local = all(part.target.startswith(("file:", "env:")) for part in secrets)
        # A secret that leaves its store for a file is there for any later call to read.
        if not is_local and (others or any(map(_SAVES_ITSELF.match, source.words))):
            return
        lists_all = source.words in (["env"], ["printenv"])
        is_settings = lists_all or all(SETTINGS_FILE.fullmatch(part.target) for part in secrets)
        flow = _Flow(found, script, source, is_local=is_local)
        kind = flow.of_output(source, is_settings=is_settings)
        kind = _USED if kind == _HIDDEN and not is_local else kind
    if kind != _SHOWN:
        for part in secrets:
            part.become(kind)
        if not any(Operation.SECRET_READ in part.effect.operations for part in found.parts):
            found.operations.discard(Operation.SECRET_READ)
        found.operations.update(EFFECTS[kind].operations)


class _Flow:
    """Where one command's secret goes within a script."""

    def __init__(self, found: Findings, script: Script, source: Command, *, is_local: bool) -> None:
        self._found, self._source, self._is_local = found, source, is_local
        self._commands = list(_flattened(script))
        self._followed: set[str] = set()
        found.spend(len(self._commands))

    def of_output(self, command: Command, *, is_settings: bool = False) -> str:
        """The effect of what the command prints. Settings are lines of `NAME=value`."""
        # After a search for some settings, what is shown is less than the whole file.
        shown = _SHOWN
        while True:
            self._found.spend()
            text, following = _text(command), command.downstream
            if _COUNTS.fullmatch(text) or command.output == "/dev/null":
                return _HIDDEN
            if is_settings and _shows_no_secret_setting(text):
                return _HIDDEN
            if is_settings and shown == _SHOWN:
                shown = effect_of_search(command.words) or shown
            if command.output:
                return _USED if self._is_local and files.holds_secrets(command.output) else shown
            keeps_lines = _KEEPS_LINES.fullmatch(text) or text in ("env", "printenv")
            is_settings = is_settings and bool(keeps_lines)
            if following is None:
                holder = command.captured_by
                return _USED if holder and self._is_used(holder, r"\$\(|`") else shown
            if _TAKES_CREDENTIAL.match(_text(following)):
                return _USED
            name = following.words[0] if following.words else ""
            if not _FILTER.fullmatch(name) and following.words != ["xargs"]:
                return shown
            command = following

    def _is_used(self, command: Command, mark: str) -> bool:
        """Whether every word that matches `mark`, and so holds the secret, only puts it to use."""
        holds = re.compile(mark).search
        elsewhere = [command.stdin or "", *(path for _, path in command.redirects)]
        places = [at for at, word in enumerate(command.words) if holds(word)]
        if not places or any(map(holds, elsewhere)):
            return False
        if any(_TRACES.match(_text(each)) for each in self._commands):
            return False
        return all(self._is_used_at(command, at) for at in places)

    def _is_used_at(self, command: Command, at: int) -> bool:
        words = command.words
        before = [word for word in words[:at] if not ASSIGNMENT.match(word)]
        if ASSIGNMENT.match(words[at]) and before in ([], ["export"], ["env"], ["local"]):
            return self._is_variable_used(command, words[at].partition("=")[0])
        name, flag = before[0] if before else "", words[at - 1]
        if name in ("echo", "printf"):
            return self.of_output(command) != _SHOWN
        if name == "curl":
            return flag in _CREDENTIAL_FLAGS and self._is_own_service(words)
        if flag == "-c" and name.startswith("python"):
            return self._only_signs_requests(words[at])
        if name in ("[", "test", "export") or (name == "env" and at + 1 < len(words)):
            return True
        program = find_program(name)
        if program is None or program.default in ("read", "calc", "request", "wrap", "shell"):
            return False
        flag = words[at].partition("=")[0] if words[at].startswith("--") else flag
        is_connection = program.default in ("sql", "redis", "mongo") and flag not in program.code
        return is_connection or (flag.startswith("--") and is_secret_name(flag))

    def _is_variable_used(self, setter: Command, name: str) -> bool:
        # Other rules catch a program that prints its environment only if the name looks secret.
        if not name.isidentifier() or (len(setter.words) > 1 and not is_secret_name(name)):
            return False
        if name in self._followed:
            return True
        self._followed.add(name)
        self._found.spend(len(self._commands))
        # `${#NAME}` and `${NAME:+set}` show nothing of the value.
        mark = rf"\$\{{?!?{name}\b(?!:?\+)|^{name}$"
        is_in = re.compile(mark).search
        commands = [self._without_substitutions(each, name) for each in self._commands]
        return all(
            self._is_used(each, mark)
            for each in commands
            if name in each.variables or (each is not self._source and any(map(is_in, each.words)))
        )

    def _without_substitutions(self, command: Command, name: str) -> Command:
        """Leave out each `$(…)` that holds the variable, since its commands are followed too."""
        if not any("$(" in word and name in word for word in command.words):
            return command
        self._found.spend(len(self._commands))
        has_inner = any(c.captured_by is command and name in c.variables for c in self._commands)
        words = ["".join(word.partition("$(")[:2]) for word in command.words]
        is_all_seen = command.variables.count(name) == sum(word.count(name) for word in words)
        return replace(command, words=words) if has_inner and is_all_seen else command

    def _is_own_service(self, words: list[str]) -> bool:
        hosts = [host_of(word) for word in words if "://" in word or word.startswith("localhost")]
        program = find_program("curl")
        assert program
        # Any other operand may be an address without a scheme.
        operands = [
            word for flag, word in pairwise(words) if word[:1] != "-" and flag not in program.values
        ]
        return 0 < len(operands) <= len(hosts) and self._are_own_hosts(hosts)

    def _only_signs_requests(self, code: str) -> bool:
        """Whether inline code has the secret only in the headers of requests to its service."""
        rest = _AUTHORIZATION.sub("", code)
        hosts = [host_of(url) for url in _URL.findall(code)]
        is_elsewhere = "$(" in rest or "`" in rest or any(name in rest for name in self._followed)
        return bool(hosts) and not is_elsewhere and self._are_own_hosts(hosts)

    def _are_own_hosts(self, hosts: list[str]) -> bool:
        """Whether all hosts are local, or of the service that the secret is named for."""
        source = self._source.words
        domains = _OWN_DOMAINS.get(source[0] if source else "", ())
        names = set(words_of(" ".join([*source[1:], *self._followed]))) if not domains else set()
        return all(
            host in ("localhost", "127.0.0.1")
            or ".".join(labels := host.split(".")[-2:]) in domains
            or labels[0] in names - {"api", "key", "token", "secret", "env"}
            for host in hosts
        )


def _shows_no_secret_setting(text: str) -> bool:
    if picked := _PICKS_SETTINGS.fullmatch(text):
        # Without its `=`, `^DB` would also pick `DB_PASSWORD`.
        is_exact = all(choice.endswith("=") for choice in re.split(r"\\?\|(?=\^)", picked[1]))
        return is_exact and not any(map(is_secret_name, re.findall(r"\w+", picked[1])))
    return bool(_MASKS_VALUES.fullmatch(text))


def _text(command: Command) -> str:
    """The words as one text. None of the patterns is meant for a long one."""
    text = " ".join(command.words)
    return text if len(text) < 1000 else "\0".join(command.words)[:1000]


def _flattened(script: Script) -> Iterator[Command]:
    for item in script:
        yield from _flattened(item) if isinstance(item, list) else [item]
