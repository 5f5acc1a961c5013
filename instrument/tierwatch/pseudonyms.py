"""Stand-ins for the names of users, runs and requests that redaction must hide.

A plain mask would make `kim@example.com` and `lee@example.com` one user. A pseudonym such as
`[REDACTED]~9f2c4e1ab07d53c8` hides the name and still tells it from every other.
"""

import re

from tierwatch.digests import text_digest

_PREFIX = "[REDACTED]~"
_PSEUDONYM = re.compile(rf"{re.escape(_PREFIX)}[0-9a-f]{{16}}")
# The first digits ignore letter case, so that `Kim` and `kim` can be known as one person.
_CASELESS_DIGITS = 12


def pseudonym(name: str) -> str:
    """A name that is a pseudonym already stays as it is."""
    if _PSEUDONYM.fullmatch(name):
        return name
    return _PREFIX + text_digest(name.casefold())[:_CASELESS_DIGITS] + text_digest(name)[:4]


def spellings(name: str) -> tuple[str, str]:
    """The two forms in which a name may be stored."""
    return name, pseudonym(name)


def same_name(one: str, other: str) -> bool:
    return one == other or pseudonym(one) == pseudonym(other)


def same_person(one: str, other: str) -> bool:
    """Like `same_name`, but letter case is ignored."""
    return person_prefix(one) == person_prefix(other)


def person_prefix(name: str) -> str:
    """How the name's pseudonym begins, in whichever letter case the name was written."""
    return pseudonym(name)[: len(_PREFIX) + _CASELESS_DIGITS]
