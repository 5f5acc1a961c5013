"""Finds where a text, such as an error, repeats a secret or a body from a call's arguments.

Example: a call has `{"password": "p@ss word"}`, and fails with `cannot open /?q=p%40ss+word`. No
pattern finds that secret, so the text is searched for the known value: whole, escaped or in part.
"""

import html
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from urllib.parse import quote, quote_plus, unquote

from ahocorasick import Automaton

from tierwatch.redaction.harmless import COMMON_WORDS
from tierwatch.redaction.markers import MASK
from tierwatch.redaction.values import Span

# A shorter part of a secret or a body may be in the text by chance.
_SHORTEST_SECRET_PART = 8
_SHORTEST_BODY_PART = 24
_SHORTEST_REUSED = 6
_LONGEST_REUSED = 4_096
_LONGEST_WHOLE = 256
_SEPARATOR = re.compile(r"[\s;|]")


def repeated_secrets(text: str, secrets: Iterable[str], readable: str) -> list[Span]:
    """Find the secrets in `text`. What `readable`, the stored arguments, shows is left alone."""
    folded, readable = _folded(text), _folded(readable)
    forms = {
        form
        for secret in set(secrets) - {MASK}
        if not (len(secret) <= _LONGEST_WHOLE and _has_word(readable, _folded(secret)))
        for decoded in {secret, secret.strip(), unquote(secret), re.sub(r"\\(.)", r"\1", secret)}
        for form in _forms(decoded)
    }
    spans = [span for span in _wholes(folded, forms) if _stands_out(text, *span)]
    spans += _cut_ends(folded, forms)
    for start, end in _shared_parts(folded, forms, _SHORTEST_SECRET_PART):
        part = text[start:end]
        is_words = len(part) < 16 and re.fullmatch(r"(?:[A-Z]?[a-z]++|[A-Z]++\b|[\W_])*+", part)
        if not is_words and folded[start:end] not in readable:
            spans.append((start, end))
    return spans


class ReusedSecrets:
    """Finds second uses in the same call, such as the last word of `TOKEN=x9Kq2m ./run x9Kq2m`.

    A short secret of lower-case words is passed over. `postgres` or `prod-db` is also a user or a
    database, and masking it there would hide what the call acts on.
    """

    def __init__(self, secrets: Iterable[str]) -> None:
        self._forms = _automaton(
            form
            for secret in set(secrets)
            if _SHORTEST_REUSED <= len(secret) <= _LONGEST_REUSED
            and MASK not in secret
            and not re.fullmatch(r"[a-z_. -]{,15}|/[a-z_./-]*", secret)
            for decoded in {secret, unquote(secret)}
            for form in _forms(decoded)
        )

    def find(self, text: str, may_run: bool = True) -> list[Span]:
        return sorted(
            (start, end)
            for start, end in _occurrences(_folded(text), self._forms)
            if end - start >= 12 or (_starts_word(text, start) and _ends_word(text, end))
            # Outside quotes, several words may be a command, which must stay readable.
            if not (may_run and _SEPARATOR.search(text, start, end)) or _is_quoted(text, start, end)
        )


def repeated_bodies(text: str, bodies: Iterable[str], readable: str) -> list[Span]:
    folded, readable = _folded(text), _folded(readable)
    forms = {form for body in set(bodies) for form in _forms(body.strip())}
    spans = list(_cut_ends(folded, forms))
    for start, end in chain(
        _wholes(folded, forms), _shared_parts(folded, forms, _SHORTEST_BODY_PART)
    ):
        part = folded[start:end].strip(" \n`'\"")
        # One word or path that a body also holds may well be the call's target.
        is_phrase = len(part) >= 8 and re.search(r"[\s+]|\\[nu]|%20|[^\x00-\x7f]", part)
        is_blob = len(part) >= 64 or re.fullmatch(r"(?=.*\d)(?=.*[a-z])[^/:.]{8,}", part)
        if (is_phrase or is_blob or _is_quoted(text, start, end)) and part not in readable:
            spans.append((start, end))
    return spans


def _folded(text: str) -> str:
    """Lower the case and keep the offsets. Only a dotted capital I would become two characters."""
    return text.replace("\u0130", "i").lower()


def _forms(value: str) -> set[str]:
    """The value as it is, and as Python, JSON, a URL, HTML, a shell or SQL would escape it."""
    forms = {value}
    if not (value.isascii() and value.isalnum()):
        data = value.encode(errors="replace")
        for _ in range(2):  # An error is often quoted in another.
            forms |= {
                escaped[1:-1]
                for form in forms
                for escaped in (repr(form), json.dumps(form), json.dumps(form, ensure_ascii=False))
            }
        forms |= {repr(data)[2:-1], quote(data), quote(data, safe=""), quote_plus(data)}
        forms |= {html.escape(value), ascii(value)[1:-1]}
        forms |= {value.replace("'", escaped) for escaped in ("''", "\\'", "'\\''", "'\"'\"'")}
    return {_folded(form) for form in forms if form.strip()}


def _wholes(text: str, forms: set[str]) -> Iterator[Span]:
    return _occurrences(text, _automaton(form for form in forms if len(form) <= _LONGEST_WHOLE))


def _automaton(forms: Iterable[str]) -> Automaton:
    automaton = Automaton()
    for form in forms:
        automaton.add_word(form, len(form))
    automaton.make_automaton()
    return automaton


def _occurrences(text: str, forms: Automaton) -> Iterator[Span]:
    for last, length in forms.iter(text) if len(forms) else ():
        yield last + 1 - length, last + 1


def _cut_ends(text: str, forms: set[str]) -> Iterator[Span]:
    """The start and the end of a value that is shown as `abc...xyz` or `abc***xyz`."""
    if not (gaps := list(re.finditer(r"\.{3,}|…|\*{3,}", text))):
        return
    lengths = range(_SHORTEST_BODY_PART, 2, -1)
    heads = {form[:length] for form in forms for length in lengths if length < len(form)}
    tails = {form[-length:] for form in forms for length in lengths if length < len(form)}
    for gap in gaps:
        for length in lengths:
            start, end = gap.start() - length, gap.end() + length
            if start >= 0 and text[start : gap.start()] in heads and _starts_word(text, start):
                yield start, gap.start()
            if end <= len(text) and text[gap.end() : end] in tails and _ends_word(text, end):
                yield gap.end(), end


def _shared_parts(text: str, forms: set[str], shortest: int) -> Iterator[Span]:
    """The stretches of at least `shortest` characters that the text shares with a form."""
    if len(text) < shortest:
        return
    source, size = "\0".join(sorted(forms)), shortest // 2
    # Every such stretch holds one of these blocks whole, so one pass over the text finds it.
    blocks = {source[at : at + size]: at for at in range(0, len(source), size)}
    position = done = 0
    while position <= len(text) - size:
        if (at := blocks.get(text[position : position + size])) is not None:
            start, end, shift = position, position + size, at - position
            while start > max(done, -shift) and text[start - 1] == source[start - 1 + shift]:
                start -= 1
            while end < len(text) and source.startswith(text[end], end + shift):
                end += 1
            if end - start >= shortest:
                yield start, end
                position = done = end
                continue
        position += 1


def _stands_out(text: str, start: int, end: int) -> bool:
    """Whether a match of a whole secret is more than an ordinary word, or a part of one."""
    found = text[start:end]
    if len(found) >= (12 if found.isalpha() else 6):
        return True
    if len(found) < 3 or found.lower() in COMMON_WORDS:
        is_assigned = text.endswith(("=", ":", ": "), 0, start) and text[end : end + 1] != " "
        return _is_quoted(text, start, end) or (is_assigned and _ends_word(text, end))
    return _starts_word(text, start) and _ends_word(text, end)


def _is_quoted(text: str, start: int, end: int) -> bool:
    return text.endswith(("'", '"'), 0, start) and text.startswith(("'", '"', "\\"), end)


def _starts_word(text: str, start: int) -> bool:
    """A word also starts after an escape, or after a flag as in `-pX`."""
    before = text[max(start - 3, 0) : start]
    return re.search(r"(?:^|[^A-Za-z0-9]|\\[nrt]|%\w\w|\W-\w)\Z", before) is not None


def _ends_word(text: str, end: int) -> bool:
    after = text[end : end + 1]
    return not (after.isascii() and after.isalnum())


def _has_word(text: str, word: str) -> bool:
    start = text.find(word)
    return start >= 0 and _starts_word(text, start) and _ends_word(text, start + len(word))
