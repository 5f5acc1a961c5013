"""Decides whether a field is a secret, a body or neither, from its key, neighbours and tool.

Example: `value` is harmless in `{"name": "colour", "value": "red"}`, but it is a secret in
`{"name": "API_KEY", "value": "x"}`.
"""

import re
from functools import lru_cache
from typing import Any

from tierwatch.classifier.arguments import CODE, COMMAND, PATH, SQL
from tierwatch.classifier.names import words_of
from tierwatch.classifier.secret_names import word_set
from tierwatch.classifier.sql import looks_like_sql
from tierwatch.redaction.harmless import CURRENCIES, is_resource_name
from tierwatch.redaction.names import Kind, argument_kind, is_identifying_name
from tierwatch.redaction.tools import ToolTraits

_NAME_KEYS = word_set("name key header parameterkey variable field label")
_SELECTOR_KEYS = word_set("selector locator element xpath css placeholder label")
# These keys may hold a selector too, but more often say what a call acts on.
_VAGUE_KEYS = word_set("target id ref type")
_VALUE_WORDS = word_set("value values val text data string plaintext payload content input keys")
_CODE_KEYS = word_set("text content contents body payload")
_SECRET_NAME_KEYS = word_set("secret secrets credential")
_CURRENCY_KEY_WORDS = word_set("token from to in out base quote buy sell source destination")


def field_kinds(fields: dict[str, Any], outer: Kind, tool: ToolTraits) -> dict[str, Kind]:
    """The kind of each field, in an object that is itself of the kind `outer`."""
    values = [key for key in fields if holds_value(key[-256:])]
    secret_values = values if values and (tool.sets_secret or _describes_secret(fields)) else ()
    kinds: dict[str, Kind] = {}
    for key, item in fields.items():
        kind = argument_kind(key[-256:])
        if kind == "secret":
            if outer != "secret" and _is_no_secret(key, item, fields, tool, bool(values)):
                kind = "plain"
        elif outer == "secret" and key.lower().endswith(("url", "uri")):
            kind = "secret"  # A stored address, such as a webhook's, is often the secret itself.
        elif outer != "plain" and not is_identifying_name(key):
            kind = outer
        elif kind == "body" and key in _CODE_KEYS and _is_run(item, fields, tool):
            kind = "plain"
        kinds[key] = kind
    return kinds | dict.fromkeys(secret_values, "secret")


@lru_cache(maxsize=4096)
def holds_value(key: str) -> bool:
    """Whether a key is as vague as `value`, so that only its context says what it holds."""
    return not _VALUE_WORDS.isdisjoint(words_of(key)[-1:])


def names_secret(name: str) -> bool:
    return len(name) <= 80 and "=" not in name and argument_kind(name) == "secret"


def _describes_secret(fields: dict[str, Any]) -> bool:
    """Whether another field marks `value` as secret, as `"name": "API_KEY"` or `"#password"` do."""
    for name, item in fields.items():
        key = name.lower()
        if item is True and key in ("secret", "sensitive", "is_secret", "masked"):
            return True
        if not isinstance(item, str) or len(item) > 256:
            continue
        if key in ("kind", "type") and item in ("Secret", "SecureString"):
            return True
        if key in _NAME_KEYS and names_secret(re.sub(r"(?i) (?:field|input|\w*box)$", "", item)):
            return True
        may_select = key in _SELECTOR_KEYS or (key in _VAGUE_KEYS and "passw" in item.lower())
        if may_select and _selects_secret(words_of(item)):
            return True
    return False


def _selects_secret(words: list[str]) -> bool:
    """A selector has other words after the field's name, as in `#password input[type=text]`."""
    return "pin" in words or any(
        names_secret("_".join(words[max(end - 2, 0) : end])) for end in range(1, len(words) + 1)
    )


def _is_no_secret(
    key: str, item: Any, fields: dict[str, Any], tool: ToolTraits, has_value: bool
) -> bool:
    """Whether a field with a secret's name holds the name of a secret, or a currency."""
    texts = item if isinstance(item, list) else [item]
    if not all(isinstance(text, str) for text in texts):
        return False
    if key.lower() in _SECRET_NAME_KEYS:
        if tool.sets_secret:
            # If another field holds the name, or none can hold the value, this field is the value.
            is_name = (has_value or tool.names_secret) and not any(
                words_of(other)[-1:] in (["name"], ["id"], ["key"], ["path"]) for other in fields
            )
        else:
            is_name = tool.names_secret
        return is_name and all(map(is_resource_name, texts))
    if not _CURRENCY_KEY_WORDS.issuperset(words_of(key)):
        return False
    symbol_or_address = r"[a-z]{0,3}[A-Z]{2,6}(?:\.e)?|0x[0-9a-fA-F]{40}"
    trades = tool.trades or "amount" in fields or "token_amount" in fields
    return all(
        text.upper() in CURRENCIES or (trades and re.fullmatch(symbol_or_address, text))
        for text in texts
    )


def _is_run(item: Any, fields: dict[str, Any], tool: ToolTraits) -> bool:
    # Beside a command or a file's path, the text is that command's input or that file's content.
    if not isinstance(item, str) or any(key in fields for key in (*COMMAND, *CODE, *SQL, *PATH)):
        return False
    # Prose may start with "Create" or "Use" too. SQL is written as "CREATE" or "create".
    return tool.runs_text or (tool.may_run_sql and looks_like_sql(item) and not item[:2].istitle())
