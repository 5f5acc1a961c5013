"""What the name of an argument, attribute, variable or flag says about its value."""

import re
from functools import lru_cache
from typing import Literal

from tierwatch.classifier.secret_names import is_credential_name, last_words, word_set

Kind = Literal["secret", "body", "plain"]


# Words for a password, a key or a token in other languages
FOREIGN_NAMES = sorted(
    word_set("""パスワード トークン 暗証番号 密码 密碼 口令 密钥 令牌 비밀번호 passwort kennwort
    wachtwoord contraseña senha пароль""")
)
_OTHER_SECRET_KEYS = frozenset((*FOREIGN_NAMES, "pin_code", "pincode", "card_pin"))
_BODY_WORDS = word_set("""attachment attachments blob body caption comment completion completions
    content contents description diff html instruction instructions markdown message messages
    msg note notes patch payload plaintext prompt prompts reply replacement text thought
    transcript""")
_BODY_PAIRS = word_set("""old_string new_string old_str new_str new_source file_data image_data
    raw_data b_data base_data""")
_TELEMETRY_BODY_WORDS = _BODY_WORDS | word_set("""answer args arguments choices definitions document
    documents embedding embeddings input inputs kwargs output outputs parameters reasoning
    response result results schema stderr stdout template thinking variables vector""")
_TELEMETRY_BODY_PAIRS = _BODY_PAIRS | word_set("""input_value output_value tool_calls
    response_object prompt_tools embedding_value ai_value ai_values retrieval_query""")
# Inside a body, fields with these names are identifiers and not content, so they are kept.
_IDENTIFYING_WORDS = word_set("""action amount cmd command currency id ids method model name
    operation path query reason role sql state status type uri url""")
_DIAGNOSTIC_WORDS = word_set("error exception status refusal")


def is_identifying_name(name: str) -> bool:
    return not _IDENTIFYING_WORDS.isdisjoint(last_words(name)[-1:])


@lru_cache(maxsize=4096)
def argument_kind(name: str) -> Kind:
    """Classify a key of a tool's arguments. There, `input` or `args` is often the command."""
    if is_credential_name(name) or name.lower() in _OTHER_SECRET_KEYS:
        return "secret"
    return "body" if _ends_with(last_words(name), _BODY_WORDS, _BODY_PAIRS) else "plain"


@lru_cache(maxsize=4096)
def attribute_kind(key: str) -> Kind:
    """Classify the key of a span, event or resource attribute."""
    words = last_words(key)
    if "usage" in words or "count" in words or key.startswith("tierwatch."):
        return "plain"
    if is_credential_name(key):
        return "secret"
    if not _DIAGNOSTIC_WORDS.isdisjoint(words[-2:-1]):
        return "plain"
    in_a_list_of_bodies = (
        re.search(r"(?:messages|prompts?|completions?|documents|choices)\.\d", key) is not None
    )
    if in_a_list_of_bodies and not is_identifying_name(key):
        return "body"
    return "body" if _ends_with(words, _TELEMETRY_BODY_WORDS, _TELEMETRY_BODY_PAIRS) else "plain"


def _ends_with(words: list[str], singles: frozenset[str], pairs: frozenset[str]) -> bool:
    return bool(words) and (words[-1] in singles or "_".join(words[-2:]) in pairs)
