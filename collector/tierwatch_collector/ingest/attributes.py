"""The attributes of many spans, events or resources, held as three flat columns."""

import re
from collections.abc import Callable, Container, Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.pseudonyms import pseudonym
from tierwatch.redaction import MASK, omitted
from tierwatch_collector.common.columns import (
    Mask,
    Rows,
    filled,
    map_distinct,
    mask,
    replace,
    take,
    where,
)
from tierwatch_collector.ingest.redaction import ColumnRedactor
from tierwatch_collector.receivers.limits import MAX_COUNT, MAX_DISTINCT_KEYS
from tierwatch_collector.receivers.otlp.decode import children
from tierwatch_collector.receivers.otlp.values import values_as_text, whole_number

_ERROR_KEY = re.compile("error|exception|status")


class Attributes:
    """Gives a column for any key, with one value for each *owner*: a span, event or resource.

    `label("service.name")` *takes* that attribute. `rest()` redacts and gives all the others.
    """

    def __init__(
        self, lists: pa.ListArray, redaction: ColumnRedactor, bodies: Container[str] = ()
    ) -> None:
        """`bodies` are keys such as a tool's result. `raw` reads them, and `rest` omits them."""
        pairs, self._owner = children(lists)
        self._size = len(lists)
        self._redaction = redaction
        encoded = pairs.field("key").dictionary_encode()
        self.keys = [key.decode(errors="replace") for key in encoded.dictionary.to_pylist()]
        self._code_of = {key: code for code, key in enumerate(self.keys)}
        self._code = np.asarray(encoded.indices)
        self._raw = values_as_text(pairs.field("value"))
        self._filled = filled(self._raw)
        # A key beyond the limit can still be read, but `rest` does not store it.
        self._taken = self._code >= MAX_DISTINCT_KEYS
        self._kept_keys = self.keys[:MAX_DISTINCT_KEYS]

        kinds = np.array(
            [redaction.key_kind(key, key in bodies) for key in self._kept_keys]
            + ["body" if key in bodies else "plain" for key in self.keys[MAX_DISTINCT_KEYS:]],
            str,
        )
        self._is_body = (kinds == "body")[self._code]
        self._is_secret = (kinds == "secret")[self._code]
        is_plain = ~(self._is_body | self._is_secret)
        self._scrubbed = self._labels = redaction.column(self._raw, is_plain)
        if redaction.built_in is not redaction:
            self._labels = redaction.built_in.column(self._raw, is_plain)

    def has(self, *keys: str) -> Mask:
        return self._find(keys) >= 0

    def text(self, *keys: str, only: Mask | None = None) -> pa.Array:
        """Take the redacted value of the first key that each owner has. Null if it has none."""
        return self._column(self._scrubbed, self._find(keys, only), taking=True)

    def label(self, *keys: str, only: Mask | None = None, taking: bool = True) -> pa.Array:
        """Like `text`, but redacted as `ColumnRedactor.label` does."""
        return self._column(self._labels, self._find(keys, only), taking)

    def identity(self, *keys: str, only: Mask | None = None, taking: bool = True) -> pa.Array:
        """Like `text`, but a name that redaction changes becomes its pseudonym."""
        places = self._find(keys, only)
        names = self._column(self._raw, places, taking)
        if self._scrubbed is self._raw or names.null_count == len(names):
            return names
        return replace(names, mask(pc.not_equal(names, take(self._scrubbed, places))), pseudonym)

    def raw(self, *keys: str, only: Mask | None = None, taking: bool = False) -> pa.Array:
        """Like `text`, but not redacted."""
        return self._column(self._raw, self._find(keys, only), taking)

    def count(self, *keys: str, taking: bool = True) -> Rows:
        """Take a whole number, however the sender typed it. Zero if there is none."""
        text = self.label(*keys, taking=taking)
        try:
            numbers = text.cast(pa.int64())
        except pa.ArrowInvalid:
            numbers = map_distinct(text, whole_number, pa.int64())
        return np.clip(np.asarray(numbers.fill_null(0), np.int64), 0, MAX_COUNT)

    def redact_errors(self, redactors: Mapping[int, Callable[[str], str]]) -> None:
        """Redact the error attributes of some owners again, each with its own function."""
        codes = [code for code, key in enumerate(self.keys) if _ERROR_KEY.search(key)]
        self._redact_again(self._raw, np.isin(self._code, codes), redactors)

    def redact_rest(self, redactors: Mapping[int, Callable[[str], str]]) -> None:
        """Like `redact_errors`, for all that `rest` will keep as text."""
        kept = ~(self._taken | self._is_body | self._is_secret)
        self._redact_again(self._scrubbed, kept, redactors)

    def _redact_again(
        self, source: pa.Array, places: Mask, redactors: Mapping[int, Callable[[str], str]]
    ) -> None:
        chosen = places & np.isin(self._owner, list(redactors)) & self._filled
        owners = iter(self._owner[chosen].tolist())
        texts = where(chosen, source, self._scrubbed)
        self._scrubbed = replace(texts, chosen, lambda text: redactors[next(owners)](text))

    def rest(self) -> pa.MapArray:
        kept = ~self._taken
        values = self._scrubbed.filter(kept)
        values = _omit(values, self._is_body[kept])
        if (secret := self._is_secret[kept]).any():
            values = where(secret, MASK, values)
        # Long text under a key that we do not know is most likely a body too.
        limits = np.array([self._redaction.longest_kept(key) for key in self._kept_keys], np.int64)
        overlong = np.asarray(pc.binary_length(values)) > limits[self._code[kept]]
        values = _omit(values, overlong)
        keys = pa.array(map(self._redaction.name, self._kept_keys), pa.string()).take(
            self._code[kept]
        )
        offsets = np.searchsorted(self._owner[kept], np.arange(self._size + 1)).astype(np.int32)
        return pa.MapArray.from_arrays(offsets, keys, values)

    def _find(self, keys: Iterable[str], only: Mask | None = None) -> Rows:
        found = np.full(self._size, -1)
        for code in reversed([self._code_of[key] for key in keys if key in self._code_of]):
            places = np.flatnonzero((self._code == code) & self._filled)
            found[self._owner[places]] = places
        return found if only is None else np.where(only, found, -1)

    def _column(self, values: pa.Array, places: Rows, taking: bool) -> pa.Array:
        if not (present := places[places >= 0]).size:
            return pa.nulls(self._size, pa.string())
        if taking:
            self._taken[present] = True
        return take(values, places)


def _omit(values: pa.Array, places: Mask) -> pa.Array:
    """Replaces values with their length and digest. Working on bytes saves decoding them."""
    return replace(values.view(pa.binary()), places, omitted).view(pa.string())
