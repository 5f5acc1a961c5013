"""Decides from its name whether a value is a secret. Redaction and the sandbox ask here too.

`DB_PASSWORD` and `stripeKey` name secrets. `token_count` and `next_page_token` do not, because of
the words around `token`.
"""

import re
from functools import lru_cache

from tierwatch.classifier.names import words_of


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_LONGEST_NAME = 256
# These also count at the end of a longer word, as in PGPASSWORD or authtoken.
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
_SECRET_CODES = ("seed_phrase", "recovery_code", "backup_code", "auth_code", "access_code")
# A name in capitals such as FOO_KEY is a secret, unless the word before KEY is one of these.
_HARMLESS_KEYS = word_set("""cache foreign group hash idempotency issue object partition primary
    project public range routing row s sort""")
# After one of these, a name is a switch: `has_password`.
_SWITCHES = word_set("ask has is no num max per show skip use with")
# After one of these, a token or a key is of another sort: `next_token`.
_OTHER_SORTS = word_set("continuation eos first idempotency next page pagination pull stop")
# A name with one of these describes a secret: `token_count`.
_HARMLESS_AFTER = word_set("""address age amount amounts arn at balance budget cost count counts
    days decimals details dir duration enabled endpoint env expiration expires expiry fd field
    file files format helper id ids kind length lifetime limit manager method mode ms name names
    namespace path policy prefix price provider quantity ref region required scope scopes seconds
    size source status stdin store supply symbol time timeout ttl type uri url usage user username
    var version""")


def last_words(name: str) -> list[str]:
    """The words of a name. Of a very long name, only the end is read."""
    return words_of(name[-_LONGEST_NAME:])


@lru_cache(maxsize=4096)
def _is_credential_name(name: str) -> bool:
    words = last_words(name)
    for index, word in enumerate(words):
        before = words[index - 1] if index else ""
        after = words[index + 1 :]
        if word in ("key", "keys"):
            is_variable = name.isupper() and bool(before) and not after
            secret = before in _KINDS_OF_KEY or (is_variable and before not in _HARMLESS_KEYS)
        else:
            secret = word.endswith(_SECRET_ENDINGS) or (word in _SECRET_LAST_WORDS and not after)
        harmless = before in _SWITCHES or _is_other_sort(name, words[: index + 1])
        if secret and not harmless and _HARMLESS_AFTER.isdisjoint(after):
            return True
    return False


def _is_other_sort(name: str, words: list[str]) -> bool:
    """`NEXT_PAGE_TOKEN` marks a place in a list, but `FB_PAGE_TOKEN` is a page's credential."""
    *before, noun = words
    qualifiers = before if name.isupper() else before[-1:]
    return noun in ("token", "key", "keys") and bool(before) and _OTHER_SORTS.issuperset(qualifiers)


def is_credential_name(name: str) -> bool:
    return _is_credential_name(name[-_LONGEST_NAME:])


def is_credential_variable(name: str) -> bool:
    """`PWD` is a password in a connection string, but in the environment it is a folder."""
    if name in ("PWD", "OLDPWD"):
        return False
    stem = "_".join(last_words(name))
    # In `DB_PASS_PROD`, the last word says only which password it is.
    stem = re.sub(r"_(?:(?:prod|production|staging|dev|test)(?:_env)?|json|value)$", "", stem)
    return is_credential_name(name) or is_credential_name(stem) or stem.endswith(_SECRET_CODES)
