"""What the name of an argument, attribute, variable or flag says about its value."""

import re
from functools import lru_cache
from typing import Literal

Kind = Literal["secret", "body", "plain"]


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST_NAME = 256

# These end a word too, as in PGPASSWORD or authtoken.
_SECRET_ENDINGS = tuple(
    word_set("""password passwords passwd passphrase passcode secret secrets token credential
    credentials apikey accesskey secretkey privatekey sshpass authorization cookie cookies""")
)
# These count only as the last word: DB_PASS, but not pass_rate.
_SECRET_LAST_WORDS = word_set("pass pwd pw auth jwt bearer pat otp totp cvv cvc mnemonic creds")
_KINDS_OF_KEY = word_set("""access account admin anon anthropic api app application auth client
    consumer crypto decryption deploy encryption functions hmac jwt licence license master
    openai private role secret sendgrid service session shared signing ssh storage stripe
    subscription tls unseal webhook write""")
# FOO_KEY in capitals is taken for a secret, but for these.
_HARMLESS_KEYS = word_set("""cache foreign group hash idempotency issue object partition primary
    project public range routing row s sort""")
# A name with one of these describes a secret, or is about another sort of token.
_HARMLESS_BEFORE = word_set("""ask continuation eos first has idempotency is max next no num page
    pagination per pull show skip stop use with""")
_HARMLESS_AFTER = word_set("""address age amount amounts arn at balance budget cost count counts
    days decimals details dir duration enabled endpoint env expiration expires expiry fd field
    file files format helper id ids kind length lifetime limit manager method mode ms name names
    namespace path policy prefix price provider quantity ref region required scope scopes seconds
    size source status stdin store supply symbol time timeout ttl type uri url usage user username
    var version""")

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
# Under a body, these still identify things rather than say them.
_IDENTIFYING_WORDS = word_set("""action amount cmd command currency id ids method model name
    operation path query reason role sql state status type uri url""")
_DIAGNOSTIC_WORDS = word_set("error exception status refusal")


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name[-_LONGEST_NAME:])]


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    words = _words(name)
    for index, word in enumerate(words):
        before = words[index - 1] if index else ""
        after = words[index + 1 :]
        if word in ("key", "keys"):
            is_variable = name.isupper() and bool(before) and not after
            secret = before in _KINDS_OF_KEY or (is_variable and before not in _HARMLESS_KEYS)
        else:
            secret = word.endswith(_SECRET_ENDINGS) or (word in _SECRET_LAST_WORDS and not after)
        if secret and before not in _HARMLESS_BEFORE and _HARMLESS_AFTER.isdisjoint(after):
            return True
    return False


def is_secret_name(name: str) -> bool:
    return _is_secret_name(name[-_LONGEST_NAME:])


def is_identifying_name(name: str) -> bool:
    return not _IDENTIFYING_WORDS.isdisjoint(_words(name)[-1:])


@lru_cache(maxsize=4096)
def argument_kind(name: str) -> Kind:
    """For a key in a tool's arguments, where `input` or `args` is often the command itself."""
    if is_secret_name(name):
        return "secret"
    return "body" if _ends_with(_words(name), _BODY_WORDS, _BODY_PAIRS) else "plain"


@lru_cache(maxsize=4096)
def attribute_kind(key: str) -> Kind:
    """For the key of a span, event or resource attribute."""
    words = _words(key)
    if "usage" in words or "count" in words or key.startswith("tierwatch."):
        return "plain"
    if is_secret_name(key):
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
