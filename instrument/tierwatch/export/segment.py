"""A run of encoded spans that share a resource and a rank, and the file that holds one.

A file is a row of frames, each with a size and a checksum. The first holds the resource. The others
hold a span, or a spare copy of the resource, which every span of the file depends on.
"""

import re
import struct
from typing import NamedTuple
from zlib import crc32

from tierwatch.vocabulary import Tier

# When there is no room, the lowest rank is dropped first.
RANK_OF_TIER: dict[str, int] = {tier: int(tier[1]) for tier in Tier}
RANK_OF_CONTEXT = RANK_OF_TIER[Tier.T3]  # runs and token usage
RANK_OF_NOTICE = RANK_OF_TIER[Tier.T5] + 1  # the count of what was dropped

BATCH_BYTES = 1 << 20

_HEADER = struct.Struct("<II")
# A frame holds one protobuf field, so its first byte says what it is. The spare's field number is
# unused in OTLP: if an older release shares the spool and sends a spare, the collector skips it.
_RESOURCE, _SPAN, _SPARE = b"\x0a", b"\x12", b"\x7a"
# The start of a field: its tag, and its length as a varint.
_FIELD = re.compile(rb"[\x0a\x12\x7a]([\x80-\xff]{0,4}[\x00-\x7f])")
_TAG = re.compile(rb"[\x0a\x12\x7a]")


class Segment(NamedTuple):
    rank: int
    resource: bytes
    spans: list[bytes]
    # How many more spans the file should have held.
    lost: int = 0


def frame(content: bytes) -> bytes:
    return _HEADER.pack(len(content), crc32(content)) + content


def spare_frame(resource: bytes) -> bytes:
    return frame(_SPARE + resource[1:])


def read_segment(rank: int, data: bytes, written: int | None) -> Segment:
    """Every span that is whole. Without the number `written`, the loss is a lower bound."""
    resource, spans, damaged_sizes, offset = b"", [], [], 0
    while offset < len(data):
        if content := _content_at(data, offset):
            if content.startswith(_SPAN):
                spans.append(content)
            else:
                resource = _RESOURCE + content[1:]
            offset += _HEADER.size + len(content)
        else:
            end = _end_of_damage(data, offset)
            if offset or end != _stated_end(data, offset):  # The first frame is not a span.
                damaged_sizes.append(end - offset - _HEADER.size)
            offset = end
    if written is not None:
        return Segment(rank, resource, spans, max(written - len(spans), 0))
    lost = sum(size != len(resource) for size in damaged_sizes)
    # A file is only ever made for a span, so one with none has lost some.
    return Segment(rank, resource, spans, lost if spans else max(lost, 1))


def _content_at(data: bytes, offset: int) -> bytes:
    """The content of the frame that starts here, or nothing if no whole frame does."""
    start = offset + _HEADER.size
    if start >= len(data):
        return b""
    size, checksum = _HEADER.unpack_from(data, offset)
    if start + size > len(data):
        return b""
    content = data[start : start + size]
    return content if crc32(content) == checksum else b""


def _end_of_damage(data: bytes, offset: int) -> int:
    """Where to go on reading. Searching comes last, as a span's text may look like a frame."""
    if (end := _stated_end(data, offset)) is not None:
        return end
    starts = (tag.start() - _HEADER.size for tag in _TAG.finditer(data, offset + _HEADER.size))
    return next((start for start in starts if _content_at(data, start)), len(data))


def _stated_end(data: bytes, offset: int) -> int | None:
    """A frame states its size twice, in its header and in its field. One may have survived."""
    start = offset + _HEADER.size
    ends = [start + int.from_bytes(data[offset : offset + 4], "little")]
    if field := _FIELD.match(data, start):
        length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(field[1]))
        ends.append(field.end() + length)
    if len(ends) == 2 and ends[0] == ends[1]:
        return ends[0]
    return min((end for end in ends if end == len(data) or _content_at(data, end)), default=None)
