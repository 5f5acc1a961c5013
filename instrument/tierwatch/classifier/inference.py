"""Guesses what a tool or a subcommand does from the words in its name.

In `get_api_key`, the verb `get` suggests a query, and its object `api_key` makes that a secret.
"""

from collections.abc import Sequence
from functools import cache, partial
from itertools import pairwise

from tierwatch.classifier.effects import EFFECTS
from tierwatch.classifier.names import MAX_NAME_CHARS, words_of
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.rule_data import word_lists, word_set
from tierwatch.classifier.secret_names import is_credential_variable

_words = partial(word_set, "words.toml")
_TESTS = frozenset(("test", "tests"))
_CONNECTION_STRINGS = {
    "connection_string",
    "connection_uri",
    "connection_url",
    "database_url",
    "db_url",
    "dsn",
}
_CREDENTIAL_ADDRESS = lazy_regex(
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
    if words and words[-1] in _words("last_verbs") and _starts_with_noun(words[:-1]):
        kinds.append(_lookup("verbs")[words[-1]])
    # `check_and_deploy` deploys, and `list_users_and_block_status` only lists.
    kinds += [
        _verb(clause[:1], ("verbs", "nouns_as_verbs"))
        for clause in clauses[1:]
        if clause and (clause[0] in _lookup("verbs") or clause[-1] not in _lookup("views"))
    ]
    return riskiest(*(_with_objects(kind, terms, words[-1]) for kind in kinds if kind))


def effect_of_tool(words: list[str], server_words: list[str]) -> str:
    """Like `effect_of_words`, for a tool's whole name and that of its server."""
    # `listOrdersV2` and `list_orders_tool` are `list_orders`.
    words = words[:-1] if words[1:] and words[-1] in ("v", "tool") else words
    kind = effect_of_words(words)
    if not _TESTS.isdisjoint(words):
        if kind in ("build", "run"):
            kind = _effect_of_test([word for word in words if word not in server_words])
        others = [word for word in words if word not in _TESTS and word not in ("run", "execute")]
        kind = riskiest(kind, effect_of_tool(others, server_words))
    if not kind and words:
        if {words[-1], "_".join(words[-2:])} & _words("secrets"):
            kind = "secret"
        elif words[0] in _words("questions"):
            kind = "query"
    if len(words) == 1 and kind not in ("", "query"):
        # `create` means more on a server named `payments` than it does alone.
        kind = riskiest(kind, effect_of_words(words + server_words))
    is_operated = not _words("operated_servers").isdisjoint(server_words)
    if kind == "change" and is_operated and _words("office_servers").isdisjoint(server_words):
        return "operate"
    return kind


def _effect_of_test(words: list[str]) -> str:
    """`run_unit_tests` builds, while `test_payment` is no safer than `run_payment`."""
    tested = [word for word in words if word not in _words("testable")]
    if not tested:
        return "build"
    kind = effect_of_words(["run", *tested])
    if _terms(tested) & _words("messages"):
        return riskiest(kind, "notify")
    return "build" if kind == "run" and words[-1] in _TESTS else kind


def is_secret_name(name: str) -> bool:
    """Whether a variable of this name holds a credential or a connection string."""
    words = words_of(name)
    is_connection = _terms(words) & _CONNECTION_STRINGS and words[-1] not in _words("about")
    return bool(is_connection) or is_credential_variable(name)


def may_name_a_secret(name: str) -> bool:
    """Like `is_secret_name`, for a stack's outputs and a store's keys, which are named loosely."""
    words = words_of(name)
    is_key = words[-1:] in (["key"], ["keys"], ["pem"]) and _words("open_keys").isdisjoint(words)
    is_listed = _terms(words) & _words("secrets") and words[-1] not in _words("about")
    return is_key or bool(is_listed) or is_secret_name(name)


def is_credential_address(url: str) -> bool:
    return _CREDENTIAL_ADDRESS.search(url, 0, MAX_NAME_CHARS) is not None


def _verb(words: Sequence[str], groups: Sequence[str]) -> str:
    """The effect of the verb. A noun such as `refund` is the verb only if no true verb is given."""
    if words and words[-1] in _lookup("views") and not any(w in _lookup("verbs") for w in words):
        acts = words[1:] and words[0] in _words("acting") and words[-1] not in _words("records")
        if not acts:
            return "query"
    for group in groups:
        verbs = _lookup(group)
        for word, following in pairwise([*words, ""]):
            if word in _words("yielding") and following in _lookup("after_yielding"):
                return _lookup("after_yielding")[following]
            if word == "draft" and following in _words("drafted"):
                return "edit"
            if pair := verbs.get(f"{word}_{following}"):
                return pair
            if word in verbs:
                return verbs[word]
    return ""


def _starts_with_noun(words: Sequence[str]) -> bool:
    """Whether the only verbs so far may be nouns, as `search` is in `search_index_delete`."""
    return all(word in _words("verbs_as_nouns") for word in words if word in _lookup("verbs"))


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
