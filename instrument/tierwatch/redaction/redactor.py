"""The one object through which text passes before it is exported or stored."""

from __future__ import annotations

import re
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ahocorasick import Automaton

from tierwatch.digests import canonical_json
from tierwatch.redaction.arguments import ArgumentRedactor
from tierwatch.redaction.finders import Custom, Finder
from tierwatch.redaction.markers import MASK, shortening
from tierwatch.redaction.names import Kind, argument_kind, attribute_kind
from tierwatch.redaction.secrets import PERSONAL_DATA, SECRETS
from tierwatch.redaction.shortening import shortened
from tierwatch.redaction.values import Span, Text

if TYPE_CHECKING:
    from tierwatch.policy.model import Redaction

# A mask can bring another secret into view, by ending the word that it was glued to.
_MOST_PASSES = 6
_WORD = re.compile(r"[^\W_]{3,}")


class Redactor:
    """Immutable, so threads may share one. Redacting twice gives the same as redacting once."""

    def __init__(self, settings: Redaction | None = None, *, personal_data: bool = True) -> None:
        self._settings = settings
        self._keep_bodies = settings is not None and settings.keep_bodies
        self._finders: tuple[Finder, ...] = SECRETS
        if settings is not None:
            self._finders += PERSONAL_DATA if personal_data and settings.mask_personal_data else ()
            self._finders += tuple(Custom("", pattern) for pattern in settings.patterns)
        self._uncued = [finder for finder in self._finders if not finder.cues]
        self._cues = Automaton()
        for finder in self._finders:
            for cue in finder.cues.split():
                self._cues.add_word(cue, (*self._cues.get(cue, ()), finder))
        self._cues.make_automaton()
        self._scrub = ArgumentRedactor(self.text, self._find, self._keep_bodies).scrub
        self._mask_only = ArgumentRedactor(self.text, self._find, keep_bodies=True).scrub

    @cached_property
    def secrets_only(self) -> Redactor:
        """The same redactor, but it leaves personal data, so that an approver reads a recipient."""
        return Redactor(self._settings, personal_data=False)

    def text(self, text: str) -> str:
        """Replace each secret with `[REDACTED]`."""
        if self._is_clean(text):
            return text
        for _ in range(_MOST_PASSES):
            if not (spans := self._find(text)) or (masked := _masked(text, spans)) == text:
                break
            text = masked
        return text

    @cached_property
    def screen(self) -> str:
        """An RE2 pattern found in every text that `text` would change, and in few others."""
        return "(?s)" + "|".join(f"(?:{finder.screen})" for finder in self._finders)

    def key_kind(self, key: str) -> Kind:
        """Whether an attribute's value is to be masked, omitted, or passed through `text`."""
        kind = attribute_kind(key[-256:])
        return "plain" if kind == "body" and self._keep_bodies else kind

    def arguments(self, value: Any, limit: int, tool: str = "") -> str:
        """Canonical JSON of at most `limit` characters, with no secrets and no bodies."""
        if _is_flat_and_plain(value):
            text = canonical_json(value)
            if len(text) <= limit and text.isascii() and "\\n" not in text and self._is_clean(text):
                return text
        clean = self._scrub(value)
        text, size = canonical_json(clean), limit
        # Mask first: a secret cut in half no longer looks like one.
        while len(text) > limit and size > 8:
            size = size * 7 // 8 if size == limit else size * 2 // 3
            text = canonical_json(short := shortened(clean, size))
            if len(text) <= limit:
                text = canonical_json(self._scrub(short))
        if len(text) > max(limit, 64):
            text = canonical_json(shortening(len(canonical_json(clean)), "characters"))
        return text if text.isascii() else text.encode(errors="replace").decode()

    def masked(self, value: Any, tool: str = "") -> Any:
        """A JSON value without its secrets, also those that only its structure gives away."""
        return self._mask_only(value)

    def derived(self, text: str, arguments: Any, tool: str = "") -> str:
        """Redact a target or a reason, which may quote a secret without what gave it away."""
        is_clean = _is_flat_and_plain(arguments) and self._is_clean(str(arguments))
        if not is_clean and (masked := self._mask_only(arguments)) != arguments:
            secret = _words(arguments) - _words(masked) - _words(MASK)
            text = self.text(text)
            text = _WORD.sub(lambda word: MASK if word[0].lower() in secret else word[0], text)
        return self.text(text)

    def _is_clean(self, text: str) -> bool:
        """Whether no finder is worth running. One that has no cues always is."""
        return not (self._uncued or any(self._cues.iter(text.lower())))

    def _find(self, text: str) -> list[Span]:
        cued = {finders for _, finders in self._cues.iter(text.lower())}
        source = Text(text)
        finders = set(self._uncued).union(*cued)
        return sorted([span for finder in finders for span in finder.find(source)])


def _words(value: Any) -> set[str]:
    words, pending = set[str](), [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list | tuple):
            pending += item.items() if isinstance(item, dict) else item
        else:
            words.update(_WORD.findall(str(item).lower()))
    return words


def _is_flat_and_plain(value: Any) -> bool:
    if type(value) is not dict:
        return False
    for key, item in value.items():
        if type(key) is not str or len(key) > 256 or argument_kind(key) != "plain":
            return False
        if type(item) not in (str, int, bool):
            return False
    return True


def _masked(text: str, spans: list[Span]) -> str:
    parts, position = list[str](), 0
    for start, end in spans:
        # A policy's pattern may match part of a mask, which must not grow on each pass.
        if MASK in text[max(end - len(MASK), 0) : start + len(MASK)]:
            continue
        if start > position or not parts:
            parts += text[position:start], MASK
        position = max(position, end)
    return "".join(parts) + text[position:]
