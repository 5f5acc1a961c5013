"""The one object through which text passes before it is exported or stored.

Example: in `curl -u kim:hunter2 https://example.com`, one scan finds the keyword `curl`. Only the
finders with a keyword in the text then run, and one of them returns the position of `hunter2`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ahocorasick import Automaton

from tierwatch.digests import canonical_json
from tierwatch.redaction.arguments import ArgumentRedactor
from tierwatch.redaction.argv import PRINTED_LIST_PREFILTER, in_printed_lists
from tierwatch.redaction.fields import holds_value
from tierwatch.redaction.finders import Custom, Finder
from tierwatch.redaction.markers import MASK, omitted, replaced, shortening
from tierwatch.redaction.names import Kind, argument_kind, attribute_kind
from tierwatch.redaction.repeats import ReusedSecrets, repeated_bodies, repeated_secrets
from tierwatch.redaction.secrets import PERSONAL_DATA, SECRETS
from tierwatch.redaction.shortening import shortened
from tierwatch.redaction.tools import traits_of
from tierwatch.redaction.values import Span, Text

if TYPE_CHECKING:
    from tierwatch.policy.model import Redaction

# Masking one secret can uncover another that was joined to it, so the search is repeated.
_MOST_PASSES = 6
# A short word between delimiters is joined to nothing, so one pass is enough for it.
_LONE_WORD = re.compile(r"""[= "']\w{1,10}+[\s&"']""")
# In a longer text, it is quicker to let RE2 rule finders out than to run each of them.
_PREFILTER_ABOVE_CHARS = 100_000
_MOST_READABLE_CHARS = 64_000


class Redactor:
    """It is immutable, so threads may share one. Redacting a text again changes nothing."""

    def __init__(self, settings: Redaction | None = None, *, personal_data: bool = True) -> None:
        self._settings = settings
        self._keep_bodies = settings is not None and settings.keep_bodies
        self._finders: tuple[Finder, ...] = SECRETS
        if settings is not None:
            self._finders += PERSONAL_DATA if personal_data and settings.mask_personal_data else ()
            self._finders += tuple(Custom("", pattern) for pattern in settings.patterns)
        self._without_keywords = [finder for finder in self._finders if not finder.keywords]
        self._keywords = Automaton()
        for finder in self._finders:
            for keyword in finder.keywords.split():
                # A frozenset remembers its hash, and a text may hold a keyword very many times.
                self._keywords.add_word(
                    keyword, frozenset((*self._keywords.get(keyword, ()), finder))
                )
        self._keywords.make_automaton()

    @cached_property
    def secrets_only(self) -> Redactor:
        """The same redactor, but it leaves personal data, so that an approver reads a recipient."""
        return Redactor(self._settings, personal_data=False)

    def text(self, text: str) -> str:
        """Replace each secret with `[REDACTED]`."""
        secrets: list[str] = []
        text = self._mask(text, secrets)
        if secrets and (spans := ReusedSecrets(secrets).find(text)):
            return self._mask(replaced(text, spans, lambda _: MASK), [])
        return text

    @cached_property
    def prefilter(self) -> str:
        """An RE2 pattern found in every text that `text` would change, and in few others."""
        prefilters = [PRINTED_LIST_PREFILTER, *(finder.prefilter for finder in self._finders)]
        return "(?s)" + "|".join(f"(?:{prefilter})" for prefilter in prefilters)

    def key_kind(self, key: str) -> Kind:
        """Whether an attribute's value is to be masked, omitted, or passed through `text`."""
        kind = attribute_kind(key[-256:])
        return "plain" if kind == "body" and self._keep_bodies else kind

    def arguments(self, value: Any, limit: int, tool: str = "") -> str:
        """Canonical JSON of at most `limit` characters, with no secrets and no bodies."""
        if self._has_nothing_to_hide(value):
            text = canonical_json(value)
            if len(text) <= limit and text.isascii():
                return text
        scrub = self._for_call(tool, self._keep_bodies).redact
        clean = scrub(value)
        text, size = canonical_json(clean), limit
        # Mask first: a secret cut in half no longer looks like one.
        while len(text) > limit and size > 8:
            size = size * 7 // 8 if size == limit else size * 2 // 3
            text = canonical_json(short := shortened(clean, size))
            if len(text) <= limit:
                text = canonical_json(scrub(short))
        if len(text) > max(limit, 64):
            text = canonical_json(shortening(len(canonical_json(clean)), "characters"))
        return text if text.isascii() else text.encode(errors="replace").decode()

    def masked(self, value: Any, tool: str = "") -> Any:
        """A JSON value without its secrets, also those that only its structure gives away."""
        return self._for_call(tool, keep_bodies=True).redact(value)

    def derived(self, text: str, arguments: Any, tool: str = "") -> str:
        """Redact an error, a target or a reason, which may repeat a secret or a body."""
        if not text or self._has_nothing_to_hide(arguments):
            return self.text(text)
        call = self._for_call(tool, self._keep_bodies)
        readable = "\n".join(_leaves(call.redact(arguments)))[:_MOST_READABLE_CHARS]
        # The text will have lost the secrets of a body before it is searched for that body.
        bodies = [self._mask(body, call.secrets) for body in call.bodies]
        if call.secrets:
            spans = repeated_secrets(text, call.secrets, readable) + self._find(text)
            text = replaced(text, sorted(spans), lambda _: MASK)
        text = self.text(text)
        if bodies:
            text = replaced(text, sorted(repeated_bodies(text, bodies, readable)), omitted)
        return text

    def without_secrets_of(self, arguments: Any, tool: str = "") -> Callable[[str], str]:
        """Returns a function for texts that travel with a call, such as its span's attributes.

        It masks only whole secrets of the arguments, so it is much quicker than `derived`.
        """
        call = self._for_call(tool, self._keep_bodies)
        call.scrub(arguments)
        reused = ReusedSecrets(call.secrets)
        return lambda text: replaced(text, reused.find(text, may_run=False), lambda _: MASK)

    def _for_call(self, tool: str, keep_bodies: bool) -> ArgumentRedactor:
        return ArgumentRedactor(self._mask, self._find, traits_of(tool[:512]), keep_bodies)

    def _mask(self, text: str, secrets: list[str]) -> str:
        """The text without its secrets, which are added to `secrets`."""

        def mask(secret: str) -> str:
            secrets.append(secret)
            return MASK

        if self._is_clean(text):
            return text
        for _ in range(_MOST_PASSES):
            if not (spans := self._find(text)) or (masked := replaced(text, spans, mask)) == text:
                break
            revealed_nothing = all(
                _LONE_WORD.fullmatch(text, start - 1, end + 1) for start, end in spans
            )
            text = masked
            if revealed_nothing:
                break
        return text

    def _has_nothing_to_hide(self, arguments: Any) -> bool:
        """A quick test that most calls pass. Text of several lines fails, as it may hold a file."""
        if not _is_flat_and_plain(arguments):
            return False
        text = repr(arguments)
        return "\\n" not in text and self._is_clean(text)

    def _is_clean(self, text: str) -> bool:
        """Whether no finder needs to run. A finder without keywords must always run."""
        return not (self._without_keywords or any(self._keywords.iter(text.lower())))

    def _find(self, text: str) -> list[Span]:
        triggered = {finders for _, finders in self._keywords.iter(text.lower())}
        finders = set(self._without_keywords).union(*triggered)
        if not finders:
            return []
        if len(text) > _PREFILTER_ABOVE_CHARS:
            data = text.encode(errors="replace")
            finders = {finder for finder in finders if finder.prefilter_regex.search(data)}
        source, spans = Text(text), list(in_printed_lists(text, self._find))
        for finder in finders:
            if not finder.needs or re.search(finder.needs, text):
                spans += finder.find(source)
        return sorted(spans)


def _leaves(value: Any) -> list[str]:
    """The values in a JSON value, as text."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [leaf for item in items for leaf in _leaves(item)]
    return [str(value)]


def _is_flat_and_plain(value: Any) -> bool:
    if type(value) is not dict:
        return False
    for key, item in value.items():
        if type(key) is not str or len(key) > 256 or argument_kind(key) != "plain":
            return False
        if type(item) not in (str, int, bool) or holds_value(key):
            return False
    return True
