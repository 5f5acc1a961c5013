"""The spool's file format. A segment is the spans that share a resource and a rank.

A file is a row of frames, each with a size and a checksum. Every span needs the resource, so the
file has spare copies of it. Example: `resource, spare, span 1, span 2, spare`. If span 1 is
damaged, the reader skips that frame, keeps span 2, and counts one span as lost.
"""

import re
import struct
from typing import NamedTuple
from zlib import crc32

from tierwatch.vocabulary import Tier

# When there is no room, the lowest rank is dropped first.
RANK_OF_TIER: dict[str, int] = {tier: int(tier[1]) for tier in Tier}
RANK_OF_CONTEXT = RANK_OF_TIER[Tier.T3]  # This is for spans of runs and of token usage.
RANK_OF_NOTICE = RANK_OF_TIER[Tier.T5] + 1  # This is for spans that report a loss.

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
    """Read every undamaged span. If `written` is unknown, more may be lost than is counted."""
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
    # A file is created only to hold a span, so a file with no span has lost at least one.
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
    """Find the next frame. A search is the last resort, as a span's text may look like a frame."""
    if (end := _stated_end(data, offset)) is not None:
        return end
    starts = (tag.start() - _HEADER.size for tag in _TAG.finditer(data, offset + _HEADER.size))
    return next((start for start in starts if _content_at(data, start)), len(data))


def _stated_end(data: bytes, offset: int) -> int | None:
    """The end of a damaged frame. Its size is in its header and in its field: one may be intact."""
    start = offset + _HEADER.size
    ends = [start + int.from_bytes(data[offset : offset + 4], "little")]
    if field := _FIELD.match(data, start):
        length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(field[1]))
        ends.append(field.end() + length)
    if len(ends) == 2 and ends[0] == ends[1]:
        return ends[0]
    return min((end for end in ends if end == len(data) or _content_at(data, end)), default=None)
