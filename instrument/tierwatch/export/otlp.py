"""The OTLP trace request in protobuf's wire format, for spans with flat attributes.

Protobuf messages join by concatenation. So each span is encoded once, when it ends, and the
same bytes go to the spool and into any later request. Most attributes repeat, and are cached.
"""

import struct
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

Attributes = Mapping[str, Any]

_CACHED_ATTRIBUTES = 8192
_CACHED_BYTES = 512
_KIND_AND_TIMES = struct.Struct("<2sBQBQ")
_KIND_INTERNAL = b"\x30\x01"


def encode_span(
    name: str,
    *,
    trace_id: int,
    span_id: int,
    parent_id: int = 0,
    start_ns: int,
    end_ns: int,
    attributes: Attributes,
    error: str | None = None,
) -> bytes:
    """One entry of `ScopeSpans.spans`. Any `error`, even an empty one, sets the error status."""
    parts = [
        b"\x0a\x10",
        trace_id.to_bytes(16),
        b"\x12\x08",
        span_id.to_bytes(8),
        b"\x22\x08" + parent_id.to_bytes(8) if parent_id else b"",
        _span_name(name),
        _KIND_AND_TIMES.pack(_KIND_INTERNAL, 0x39, start_ns, 0x41, end_ns),
        *map(_SPAN_ATTRIBUTES.__getitem__, attributes.items()),
        b"" if error is None else _field(15, _text(2, error) + b"\x18\x02"),
    ]
    return _field(2, b"".join(parts))


def encode_instant(name: str, trace_id: int, span_id: int, attributes: Attributes) -> bytes:
    """A span that begins and ends now."""
    now = time.time_ns()
    return encode_span(
        name, trace_id=trace_id, span_id=span_id, start_ns=now, end_ns=now, attributes=attributes
    )


def encode_resource(attributes: Attributes) -> bytes:
    """`ResourceSpans.resource`."""
    return _field(1, b"".join(_field(1, _key_value(*item)) for item in attributes.items()))


def encode_request(resource: bytes, spans: Iterable[bytes], scope_name: str = "tierwatch") -> bytes:
    """An `ExportTraceServiceRequest`. Several of these in a row are one request too."""
    scope = _field(1, _text(1, scope_name))
    return _field(1, resource + _field(2, scope + b"".join(spans)))


class _EncodedAttributes(dict[tuple[str, Any], bytes]):
    def __missing__(self, item: tuple[str, Any]) -> bytes:
        key, value = item
        if isinstance(value, str):
            data = value.encode(errors="replace")
            encoded = _before_text(key, len(data)) + data
        else:
            encoded = _field(9, _key_value(key, value))
        if len(encoded) <= _CACHED_BYTES:
            if len(self) >= _CACHED_ATTRIBUTES:
                self.clear()
            self[item] = encoded
        return encoded


_SPAN_ATTRIBUTES = _EncodedAttributes()


@lru_cache(maxsize=256)
def _span_name(name: str) -> bytes:
    return _text(5, name)


@lru_cache(maxsize=4096)
def _before_text(key: str, size: int) -> bytes:
    """The bytes before an attribute's text. They depend only on the key and the text's size."""
    encoded = _field(9, _key_value(key, " " * size))
    return encoded[: len(encoded) - size]


def _key_value(key: str, value: Any) -> bytes:
    if isinstance(value, str):
        encoded = _text(1, value)
    elif isinstance(value, bool):
        encoded = bytes((0x10, value))
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        encoded = b"\x18" + _varint(value % 2**64)
    elif isinstance(value, float):
        encoded = b"\x21" + struct.pack("<d", value)
    else:
        encoded = _text(1, str(value))
    return _text(1, key) + _field(2, encoded)


def _text(number: int, text: str) -> bytes:
    # One lone surrogate would make the whole request undecodable.
    return _field(number, text.encode(errors="replace"))


def _field(number: int, content: bytes) -> bytes:
    size = len(content)
    if size < 0x80:
        return b"%c%c%b" % (number << 3 | 2, size, content)
    if size < 0x4000:
        return b"%c%c%c%b" % (number << 3 | 2, size & 0x7F | 0x80, size >> 7, content)
    return b"%c%b%b" % (number << 3 | 2, _varint(size), content)


def _varint(number: int) -> bytes:
    encoded = b""
    while number >= 0x80:
        encoded += b"%c" % (number & 0x7F | 0x80)
        number >>= 7
    return b"%b%c" % (encoded, number)
