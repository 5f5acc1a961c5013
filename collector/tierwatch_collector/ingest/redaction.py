"""Redaction for whole columns."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.conventions.arguments import parse_json
from tierwatch.digests import canonical_json
from tierwatch.policy.model import Redaction
from tierwatch.pseudonyms import pseudonym
from tierwatch.redaction import Redactor, may_hide_secrets
from tierwatch.redaction.shortening import shortened
from tierwatch_collector.common.columns import Mask, mask, replace

MAX_NAME = 256
MAX_TEXT = 4_000
MAX_UNKNOWN_TEXT = 512
MAX_KEPT_BODY = 64_000
# Compiling the prefilter costs more than redacting this many values one by one.
_WORTH_PREFILTERING = 1_000


class ColumnRedactor:
    def __init__(self, settings: Redaction) -> None:
        self.redactor = Redactor(settings)
        self._keep_bodies = settings.keep_bodies
        self._longest = MAX_KEPT_BODY if settings.keep_bodies else MAX_TEXT
        self._cached_text = lru_cache(20_000)(self._redact)
        self._cached_kind = lru_cache(5_000)(self.redactor.key_kind)
        # `built_in` masks only the built-in kinds of secret, whatever the policy's settings are.
        masks_more = settings.mask_personal_data or settings.patterns
        self.built_in: ColumnRedactor = ColumnRedactor(Redaction()) if masks_more else self

    def text(self, text: str, limit: int = MAX_TEXT) -> str:
        # Redact first: a secret cut in half no longer looks like one.
        clean = self._cached_text(text) if len(text) <= MAX_NAME else self._redact(text)
        # JSON can spell half of a surrogate pair, which UTF-8 cannot.
        clean = clean if clean.isascii() else clean.encode(errors="replace").decode()
        return clean if len(clean) <= limit else str(shortened(clean, limit))

    def _redact(self, text: str) -> str:
        """A list or map, such as `process.command_args`, is read by its structure first."""
        # A longer text is not worth parsing, because only its digest or a short part is stored.
        structured = text.startswith(("[", "{")) and len(text) <= 4 * MAX_KEPT_BODY
        if structured and not isinstance(value := parse_json(text), str):
            masked = self.redactor.masked(value)
            text = text if masked == value else canonical_json(masked)
        return self.redactor.text(text)

    def quoting(self, arguments: Any, redacted: str, tool: str = "") -> Callable[[str], str]:
        """Returns a function like `text`, for a target or reason that may quote an argument."""
        if not may_hide_secrets(redacted):
            return self.text
        return lambda text: self.text(self.redactor.derived(text, arguments, tool))

    def name(self, text: str) -> str:
        return self.text(text, MAX_NAME)

    def label(self, text: str) -> str:
        """Redacts a name that the policy refers to, such as an agent's, or one of our own ids.

        The policy's redaction settings are ignored, because a changed name would change verdicts.
        """
        return self.built_in.text(text)

    def identity(self, name: str) -> str:
        """Redacts the name of a user, run, request or repository, and keeps names distinct."""
        return name if self.text(name) == name else pseudonym(name)

    def key_kind(self, key: str, known_body: bool) -> str:
        return "body" if known_body and not self._keep_bodies else self._cached_kind(key[-256:])

    def longest_kept(self, key: str) -> int:
        """Returns a limit in bytes. A longer value is stored as its length and digest."""
        kept_whole = self._keep_bodies or key.startswith(("exception.", "tierwatch."))
        return 4 * self._longest if kept_whole else MAX_UNKNOWN_TEXT

    def column(self, texts: pa.Array, chosen: Mask) -> pa.Array:
        """Redact the chosen rows. Python sees only the few values that may hold a secret."""
        candidates = texts.filter(chosen).dictionary_encode()
        distinct = candidates.dictionary
        may_be_secret = np.ones(len(distinct), bool)
        if len(distinct) > _WORTH_PREFILTERING:
            may_be_secret = mask(
                pc.match_substring_regex(distinct, rf"{self.redactor.prefilter}|^[\[{{]")
            )
            may_be_secret = may_be_secret | (np.asarray(pc.binary_length(distinct)) > self._longest)
        clean = replace(distinct, may_be_secret, lambda text: self.text(text, self._longest))
        if clean.equals(distinct):
            return texts
        return pc.replace_with_mask(texts, pa.array(chosen), clean.take(candidates.indices))
