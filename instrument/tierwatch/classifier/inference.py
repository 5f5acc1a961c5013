"""Guesses what a tool, subcommand, script or task does from the words in its name.

In `get_api_key`, the verb `get` suggests a query, and its object `api_key` makes that a secret.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from itertools import pairwise

from tierwatch.classifier.effects import EFFECTS
from tierwatch.classifier.names import MAX_NAME_CHARS, words_of
from tierwatch.classifier.rule_data import word_lists, word_set
from tierwatch.classifier.secret_names import is_credential_variable

_words = partial(word_set, "words.toml")
_CONNECTION_STRINGS = {
    "connection_string",
    "connection_uri",
    "connection_url",
    "database_url",
    "db_url",
    "dsn",
}
_CREDENTIAL_ADDRESS = re.compile(
    r"/security-credentials/.|/service-accounts/[^/]+/token|/identity/oauth2/token"
    r"|/v1/(secret|kv)/(?!metadata)|/api/v1/(namespaces/[^/]+/)?secrets|/versions/[^/]+:access"
    r"|/(access_tokens|registration-token)$"
)


def riskiest(*kinds: str) -> str:
    return max(filter(None, kinds), key=lambda kind: EFFECTS[kind].tier, default="")


def effect_of_words(words: Sequence[str]) -> str:
    """The effect that a verb and its objects suggest, or "" if there is no verb."""
    clauses: list[list[str]] = [[]]
    for word in words:
        if word in ("and", "or", "then"):
            clauses.append([])
        else:
            clauses[-1].append(word)
    terms = _terms(words)
    kinds = [_verb(clauses[0], ("verbs", "nouns_as_verbs", "views"))]
    # `check_and_deploy` deploys, and `list_users_and_block_status` only lists.
    kinds += [
        _verb(clause[:1], ("verbs", "nouns_as_verbs"))
        for clause in clauses[1:]
        if clause and (clause[0] in _lookup("verbs") or clause[-1] not in _lookup("views"))
    ]
    return riskiest(*(_with_objects(kind, terms, words[-1]) for kind in kinds if kind))


@lru_cache(maxsize=1024)
def effect_of_task(name: str) -> str:
    """The effect that the name of a script or a build target suggests, or ""."""
    words = words_of(name)
    kinds = [_lookup("tasks").get(term, "") for term in _terms(words)]
    if "plan" in kinds:
        return "plan"
    # `test_deploy` tests, `format:check` checks and `build:release` builds.
    if words and (words[0] in _words("tested") or words[-1] in _words("checked")):
        return "edit" if "fix" in words or "update" in words else "build"
    if "build" in kinds and "and" not in words:
        kinds = [_lookup("tasks").get(word, "") for word in words if word != "release"]
    if "local" in words:
        kinds = ["install" if kind == "publish" else kind for kind in kinds]
    return riskiest(*sorted(kinds))


def is_secret_name(name: str) -> bool:
    """Whether a variable of this name holds a credential or a connection string."""
    words = words_of(name)
    is_connection = _terms(words) & _CONNECTION_STRINGS and words[-1] not in _words("about")
    return bool(is_connection) or is_credential_variable(name)


def is_credential_address(url: str) -> bool:
    return _CREDENTIAL_ADDRESS.search(url, 0, MAX_NAME_CHARS) is not None


def _verb(words: Sequence[str], groups: Sequence[str]) -> str:
    """The effect of the verb. A noun such as `refund` is the verb only if no true verb is given."""
    if words and words[-1] in _lookup("views") and not any(w in _lookup("verbs") for w in words):
        return "query"
    for group in groups:
        verbs = _lookup(group)
        for word, following in pairwise([*words, ""]):
            if word in _words("yielding") and following in _lookup("after_yielding"):
                return _lookup("after_yielding")[following]
            if word in verbs:
                return verbs[word]
    return ""


def _with_objects(kind: str, terms: set[str], last: str) -> str:
    for verbs, objects, unless, result in _combinations():
        is_about = result in ("secret", "mint") and last in _words("about")
        if kind in verbs and terms & objects and not terms & unless and not is_about:
            return result
    return str(word_lists("words.toml")["plain"].get(kind, kind))


def _terms(words: Sequence[str]) -> set[str]:
    """The words and their adjacent pairs, each also without a plural ending."""
    terms = {*words, *map("_".join, pairwise(words))}
    return terms | {term.removesuffix("s") for term in terms}


@cache
def _lookup(group: str) -> dict[str, str]:
    table = word_lists("words.toml")[group]
    return {word: kind for kind, words in table.items() for word in words.split()}


@cache
def _combinations() -> list[tuple[set[str], frozenset[str], set[str], str]]:
    return [
        (
            set(rule["verbs"].split()),
            _words(rule["objects"]),
            set(rule.get("unless", "").split()),
            rule["effect"],
        )
        for rule in word_lists("words.toml")["combinations"]
    ]
