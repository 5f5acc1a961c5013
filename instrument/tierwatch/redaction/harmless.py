"""Values that follow a secret's name and are no secret: prose, currencies and names of secrets."""

import re

from tierwatch.classifier.secret_names import word_set

CURRENCIES = word_set("USDC USDT DAI ETH WETH BTC WBTC SOL BNB XRP MATIC AVAX EURC PYUSD")
COMMON_WORDS = word_set("""a access an and are ask at bad be can cannot check contact could denied
    did do does don empty error expected expired failed for from has have i if in incorrect
    invalid is it its malformed may missing must needs no not of on or our permission please
    required revoked rotate see should that the their this to too try unable unauthorized unknown
    use was we were will with wrong you your""")
# People choose these secrets, so any word may be one.
_CHOSEN_BY_PEOPLE = ("pass", "pw", "secret", "mnemonic")

_NAME_PART = r"(?:[A-Za-z][a-z]{0,19}|[A-Z]{1,20}|(?:[A-Z][a-z]{2,19})++)\d{0,2}+[a-z]?|\d{1,12}+"
_LOOKS_BACK = 200


def is_resource_name(value: str) -> bool:
    """Whether a value is made of words, as `prod-db` is, and not drawn at random."""
    return len(value) <= 256 and all(
        re.fullmatch(_NAME_PART, part) for part in re.split(r"[-_./:=,@]", value) if part
    )


def is_harmless(name: re.Match[str]) -> bool:
    """Whether the value after this match of a secret's name can be left readable."""
    if name[1][0] == "-":
        return _names_a_stored_secret(name)
    return name[0][-1] != "=" and name[0].rstrip().endswith((":", "\uff1a")) and _is_prose(name)


def _is_prose(name: re.Match[str]) -> bool:
    """Whether the name is part of a sentence, as in `Wrong token: use the staging one`."""
    word = re.compile(r"([A-Za-z][a-z]{0,11})(?:('t|,? [A-Za-z])|[.,!]?(?!\S))")
    if not (value := word.match(name.string, name.end())):
        return False
    before = name.string[max(name.start() - 2, 0) : name.start()]
    in_sentence = before[:1].isalpha() and before[1:] == " "
    if any(part in name[1].lower() for part in _CHOSEN_BY_PEOPLE):
        return in_sentence and value[1].lower() in COMMON_WORDS
    return value[1].lower() in COMMON_WORDS or (
        in_sentence and name[1].isalpha() and bool(value[2])
    )


def _names_a_stored_secret(flag: re.Match[str]) -> bool:
    """Whether the flag only names a secret, as in `gcloud secrets access --secret=prod-db`."""
    if flag[1] not in ("--secret", "--secrets", "--set-secrets", "--update-secrets"):
        return False
    value = re.compile(r"""["']?([\w./:=,@-]++)(?![^\s"';&|)])""").match(flag.string, flag.end())
    if not value or not is_resource_name(value[1]):
        return False
    before = flag.string[max(flag.start() - _LOOKS_BACK, 0) : flag.start()]
    command = re.split(r"[;&|]|(?<!\\)\n", before)[-1]
    if re.search(r"\b(?:gcloud|(?:docker|podman)\W+(?:buildx?|service)|pulumi)\b", command):
        return True
    # Another program may take a password there, so its value must also be several words.
    verb = r"\b(?:access|delete|describe|destroy|disable|get|remove|restore|rm|rotate|show)\b"
    return bool(re.search(verb, command) and re.search(r"[-_/]", value[1]))
