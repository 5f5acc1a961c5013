"""Judges a call by its tool: a shipped entry if there is one, or else the name and arguments."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from tierwatch.classifier import arguments as keys
from tierwatch.classifier import files, http, sql
from tierwatch.classifier.arguments import keyed, texts
from tierwatch.classifier.effects import EFFECTS, T2, T3
from tierwatch.classifier.findings import fingerprint
from tierwatch.classifier.inference import effect_of_tool, effect_of_words, riskiest
from tierwatch.classifier.names import MAX_NAME_CHARS, words_of
from tierwatch.classifier.readers import READERS, ToolContext
from tierwatch.classifier.rule_data import Patterns, RuleTables
from tierwatch.classifier.shell import clouds
from tierwatch.classifier.shell.programs import find_program
from tierwatch.vocabulary import Basis

TOOLS = RuleTables("tools.toml", lambda _, table: Patterns(table))
SERVERS = RuleTables("servers.toml", lambda _, table: Patterns(table))

_BUILTIN, _INFERRED = Basis.BUILTIN, Basis.INFERRED
_RUNNING = {"run", "exec", "execute", "shell", "terminal", "command", "cmd", "bash", "ssh", "cli"}
_QUERYING = {"sql", "query", "db", "database", "execute", "exec", "statement", "run"}
# Beside one of these words, `call` means to run something and not to telephone someone.
_PROGRAMS = {"api", "endpoint", "function", "graphql", "http", "method", "rest", "rpc"}
_PROGRAMS |= {"service", "tool", "url"}
# A tool that is named for one of these programs may take a command without the program's name.
_CLIS = frozenset(("aws", "az", "gcloud", "kubectl", "helm", "terraform", "terragrunt", "docker"))
_CLI_ARGUMENTS = (*keys.COMMAND, "args")
_RESOURCE_KIND = ("kind", "resource", "resourceType", "resource_type")
# These serve the tools of many servers, with names such as `github_fetch_pr`.
_GATEWAYS = frozenset(("codex_apps", "composio", "zapier", "pipedream"))
_ACTION = ("action", "operation", "method", "op")
_UNREAD_CODE = ("code", "source", "script", "snippet", "command", "function", "expression")
# Without one of these arguments, only the name and the hints are left to go by.
_KNOWN_KEYS = frozenset((*keys.SQL, *keys.COMMAND, *keys.CODE, *keys.URL, *keys.PATH, *_ACTION))


class ToolMatch(NamedTuple):
    kind: str
    basis: Basis
    words: frozenset[str]


@lru_cache(maxsize=4096)
def look_up(server: str, tool: str) -> ToolMatch:
    """What the name alone says about a tool."""
    words = words_of(tool)
    name, server_words = "_".join(words), words_of(server)
    common = TOOLS.get("common")
    listed = common.kind(name) if common else ""
    if listed and not server:  # A hook's usual call ends here, and never loads the word lists.
        return ToolMatch(listed, Basis.BUILTIN, frozenset(words))
    guess = effect_of_tool(words, server_words)
    if "call" in words and (_PROGRAMS | _CLIS).intersection(words):
        guess = effect_of_words(
            ["run" if word == "call" else word for word in words if word != "make"]
        )
    if words and _GATEWAYS.intersection([server.lower(), *server_words]):
        server_words.append(words[0])
    # Servers are often named `github-mcp` or `plugin_slack`, and their tools `slack_…`.
    pairs = map("".join, pairwise(server_words))
    for word in [server.lower(), "".join(server_words), *pairs, *server_words]:
        patterns = SERVERS.get(word)
        kind = patterns.kind(name.removeprefix(f"{word}_")) if patterns else ""
        if kind and not _outweighs(guess, kind):
            return ToolMatch(kind, Basis.BUILTIN, frozenset(words))
    return ToolMatch(listed or guess, Basis.INFERRED, frozenset(words))


def _outweighs(guess: str, listed: str) -> bool:
    """A pattern such as `get_*` must not hide a `get_secret` that the server adds later."""
    if guess in ("destroy", "permit"):
        return listed == "query" or (guess, listed) == ("permit", "propose")
    return guess in ("secret", "mint", "billing")


def may_run_commands(server: str, tool: str) -> bool:
    """Whether any arguments can make a call of this tool meet a rule for a command."""
    known = look_up(server, tool)
    if known.kind in READERS:
        return known.kind in ("shell", "keystrokes", "python", "javascript")
    return known.basis is _INFERRED and (
        not known.kind or bool(known.words & {"python", *_RUNNING, *_CLIS})
    )


def judge(call: ToolContext, hints: Mapping[str, Any]) -> None:
    # One tool named `computer` takes screenshots, clicks and types.
    action = keyed(call.arguments, ("action",))[:1] if call.tool == "computer" else []
    known = look_up(call.server, "_".join([call.tool, *action])[:MAX_NAME_CHARS])
    if known.kind in READERS:
        # A coding agent's hook says where its host's own tools start their relative paths.
        for folder in keyed(call.arguments, ("cwd",)) if not call.server else ():
            if folder.startswith("/") and call.found.workspace:
                call.found.directory = files.locate(call.found, folder)
        READERS[known.kind](call)
    else:
        _judge_by_name(call, known, hints)
    if not call.found.parts:  # It touched nothing but a stream, such as /dev/null.
        call.found.add("calc", f"tool:{call.name}", call.subject)
    # If the tool was recognised only by a guess, so was all that its arguments showed.
    for part in call.found.parts if known.basis is _INFERRED else ():
        if part.basis is _BUILTIN:
            part.basis = _INFERRED


def depends_on_missing_end(call: ToolContext) -> bool:
    """Whether the missing end of a call's arguments could make the call riskier."""
    known, arguments = look_up(call.server, call.tool), call.arguments
    if known.kind in ("read_file", "write_file", "list_files"):
        paths = keyed(keys.before_cut(arguments), keys.PATH)
        return not paths or paths != keyed(arguments, keys.PATH)
    if known.kind not in EFFECTS:
        return True
    effect = EFFECTS[known.kind]
    if known.kind == "calc" or effect.tier > T3:
        return known.basis is _INFERRED and bool(_reader_for(arguments, known))
    # A missing argument such as `sql` would replace a guess, and one may name production.
    last = list(arguments)[-1:] if isinstance(arguments, dict) else []
    return known.basis is _INFERRED or bool(effect.in_production or _KNOWN_KEYS.intersection(last))


def _judge_by_name(call: ToolContext, known: ToolMatch, hints: Mapping[str, Any]) -> None:
    kind, arguments, detail = known.kind, call.arguments, ""
    has_known_key = (
        not _KNOWN_KEYS.isdisjoint(arguments) if isinstance(arguments, dict) else arguments
    )
    is_read = known.basis is _INFERRED and _read_arguments(call, known, bool(has_known_key))
    if is_read and (not kind or EFFECTS[kind].tier <= T3):
        return
    if kind == "query" and _shows_kubernetes_secret(arguments, known):
        kind = "secret"
    if has_known_key and kind != "calc" and (actions := keyed(arguments, _ACTION)):
        # Tools such as GitHub's `label_write` take their real verb as an argument.
        kind = riskiest(kind, effect_of_words(words_of(f"{actions[0][:80]} {call.tool}")))
        detail = " ".join(words_of(actions[0][:80]))
    if known.basis is _INFERRED:
        kind = _with_hints(call, kind, hints) if hints else kind
        if kind == "change" and "draft" not in known.words and _has_recipient(arguments):
            kind = "notify"
    target, scope = call.target()
    if kind in ("run", "console", "") and (code := keyed(arguments, _UNREAD_CODE)):
        detail = fingerprint(detail, code)
    if not kind:
        call.found.known_tool = False
        if call.found.is_production(keys.places(arguments)):
            detail = f"{detail} in production".lstrip()
        call.found.unknown(target, call.subject, "is not a known tool", detail, scope)
        return
    call.found.add(kind, target, call.subject, known.basis, keys.places(arguments), detail, scope)
    if has_known_key and kind != "calc":
        _note_addresses(call, kind)


def _read_arguments(call: ToolContext, known: ToolMatch, has_known_key: bool) -> bool:
    """Judge the command, code or SQL in the arguments. Say whether that is all the call does."""
    arguments, words = call.arguments, known.words
    if not _CLIS.isdisjoint(words) and _read_cli_call(call, known):
        return True
    reader = _reader_for(arguments, known) if has_known_key else ""
    if reader:
        READERS[reader](call)
    may_query = reader != "sql" and isinstance(arguments, dict) and not _QUERYING.isdisjoint(words)
    statements = list(filter(sql.is_surely_sql, keys.top_texts(arguments))) if may_query else []
    if statements:
        READERS["sql"](replace(call, arguments={**arguments, "sql": statements}))
    # `run_agent` may do much more with a statement than run it.
    return bool(reader or (statements and (words <= _QUERYING or "sql" in words)))


def _read_cli_call(call: ToolContext, known: ToolMatch) -> bool:
    """`kubectl {"command": "get pods"}`, or `use_aws` with a service and an operation."""
    arguments, program = call.arguments, min(known.words & _CLIS)
    service = keyed(arguments, ("service_name", "service"))
    operation = keyed(arguments, ("operation_name", "operation"))
    if program == "aws" and service and operation:
        given = arguments.get("parameters")
        flags = (
            ["--" + "-".join(words_of(str(key))) for key in given] if type(given) is dict else []
        )
        kind = clouds.aws_effect(service[0], operation[0], flags)
        places = [
            *keys.places(arguments),
            *keys.top_texts(given),
            *keyed(arguments, ("profile_name",)),
        ]
        target, detail = f"aws:{service[0]}/{operation[0]}", fingerprint(given)
        call.found.add(kind, target, call.subject, places=places, detail=detail)
        return True
    given = keyed(arguments, _CLI_ARGUMENTS)
    first = "".join(given[0].split()[:1]) if given else ""
    # `docker_exec` runs its command in a container, and not as a subcommand of `docker`.
    is_bare = known.words - _CLIS <= {"run", "execute", "call", "use", "cli", "command", "generic"}
    if not first or not is_bare:
        return False
    if first != program:
        call.session().judge(" ".join([program, *given, *keyed(arguments, _RESOURCE_KIND)]))
    if find_program(first):
        call.session().judge(" ".join(given))
    return True


def _shows_kubernetes_secret(arguments: Any, known: ToolMatch) -> bool:
    kinds = keyed(arguments, _RESOURCE_KIND) if "get" in known.words else ()
    return any(kind in ("Secret", "secret", "secrets") for kind in kinds)


def _reader_for(arguments: Any, known: ToolMatch) -> str:
    """The reader that the arguments call for, where the name does not rule it out."""
    words, statements = known.words, texts(arguments, keys.SQL)
    if keyed(arguments, ("sql",)) or (
        statements and words & _QUERYING and sql.looks_like_sql(statements[0])
    ):
        return "sql"
    if "python" in words and texts(arguments, keys.CODE):
        return "python"
    if (words & _RUNNING or not known.kind) and keyed(arguments, keys.COMMAND):
        return "shell"
    if words & {"shell", "bash", "terminal", "command"} and not isinstance(arguments, dict):
        return "shell" if known.kind in ("", "run") else ""
    if keyed(arguments, keys.URL) and (keyed(arguments, ("method",)) or words >= {"call", "api"}):
        return "http"
    is_local = keyed(arguments, keys.PATH) and not keyed(arguments, ("repo", "bucket"))
    if words & {"file", "files", "directory"} and is_local:
        return {"query": "read_file", "change": "write_file"}.get(known.kind, "")
    return ""


def _with_hints(call: ToolContext, kind: str, hints: Mapping[str, Any]) -> str:
    """A server's hints may raise a guess or stand in for one, and never lower it."""
    read_only = hints.get("readOnlyHint")
    if read_only is True:
        return kind or effect_of_words(["get", *words_of(call.tool)])
    if hints.get("destructiveHint") is True and kind in ("", "query", "calc"):
        return "change" if kind else "destroy"
    return kind or ("change" if read_only is False else "")


def _has_recipient(arguments: Any) -> bool:
    addressed = any("@" in to for to in keyed(arguments, ("to",)))
    return addressed or bool(keyed(arguments, ("recipient", "recipients")))


def _note_addresses(call: ToolContext, kind: str) -> None:
    """Assume that any tool fetches the URLs that it is given, and may show the files."""
    found = call.found
    for url in keyed(call.arguments, keys.URL):
        if "://" in url:
            http.request(found, "GET", url, call.subject)
    if EFFECTS[kind].tier < T2 or kind in ("send", "notify", "publish"):
        for path in keyed(call.arguments, keys.PATH):
            found.spend()
            if files.holds_secrets(path[-files.MAX_PATH_CHARS :]):
                found.add("secret", f"file:{path}", call.subject)
