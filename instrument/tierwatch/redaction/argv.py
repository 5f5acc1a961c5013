"""Finds secrets in a command that comes as a list of words, or as such a list printed in text.

Example: in `["mysql", "--password", "a b"]`, the words are joined as `mysql --password axb`, and
searched like any command. The match covers the third word, so all of `a b` is masked.
"""

import re
from collections.abc import Callable, Iterator

from tierwatch.redaction.markers import was_altered
from tierwatch.redaction.values import Span

Find = Callable[[str], list[Span]]

PRINTED_LIST_PREFILTER = r"""["'],\s*\[?\s*b?\\*["']"""
_SYNTAX_TO_LETTERS = str.maketrans(dict.fromkeys(" \t\n\"';&|<>", "x"))
_ITEM = (
    r"""b?'((?:[^'\\\n]|\\.)*+)'|b?"((?:[^"\\\n]|\\.)*+)"|\\"([^"\\\n]*+)\\"|\\'([^'\\\n]*+)\\'"""
    r"|([\w.]++(?:\([^()\n]{0,200}+\))?)"
)


def secret_starts(words: list[str], find: Find) -> Iterator[tuple[int, int]]:
    """The index of each word that ends in a secret, and where in the word the secret starts."""
    # Each word becomes one token, so that a word with spaces or quotes is masked whole.
    tokens = [word.translate(_SYNTAX_TO_LETTERS) for word in words]
    spans = iter(find(" ".join(tokens)))
    span, start = next(spans, None), 0
    for index, (word, token) in enumerate(zip(words, tokens, strict=True)):
        end = start + len(word)
        while span and span[1] <= start:
            span = next(spans, None)
        if span is None:
            return
        # After `env` or `-e`, `TOKEN=a b` is one setting. Elsewhere it is a script that runs b.
        in_env = index and "=" in word and words[index - 1] in ("env", "-e", "--env")
        is_value = span[0] == start or token == word or word[:1] == "-" or in_env
        if is_value and start <= span[0] < end == span[1] and not was_altered(word):
            # A script is one word too, and only its own secrets may be masked.
            is_script = span[0] == start and word != token and find(token)
            if not is_script:
                yield index, span[0] - start
        start = end + 1


def in_printed_lists(text: str, find: Find) -> Iterator[Span]:
    """The secrets in text such as `Command '['mysql', '-pX']' returned 1`."""
    if not re.search(PRINTED_LIST_PREFILTER, text):
        return
    first = re.compile(rf"""[\[(]\s*+(?=b?\\?["'])(?:{_ITEM})""")
    # The optional bracket allows for `spawn('mysql', ['-pX'])`.
    following = re.compile(rf",\s*+\[?\s*+(?:{_ITEM})")
    position = 0
    while item := first.search(text, position):
        spans, position = [], item.start() + 1
        while item:
            spans.append(item.span(item.lastindex or 0))
            item = following.match(text, item.end())
        if len(spans) > 1:
            position = spans[-1][1]
            for index, offset in secret_starts([text[start:end] for start, end in spans], find):
                if text[spans[index][0] - 1] in "\"'":
                    yield spans[index][0] + offset, spans[index][1]
