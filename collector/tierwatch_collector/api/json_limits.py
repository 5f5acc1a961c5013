"""Measures JSON without parsing it, since `[{},{},…]` takes thirty times its size once parsed."""

import json

import numpy as np

from tierwatch_collector.common.errors import BadBody, TooLarge, Unsupported

_ALL_BUT_SYNTAX = bytes(set(range(256)) - set(b'"[]{},'))
_DEPTH_STEP = np.zeros(256, np.int8)
_DEPTH_STEP[list(b"[{")], _DEPTH_STEP[list(b"]}")] = 1, -1


def check_json(body: bytes, *, most_values: int, deepest: int) -> None:
    if not json.detect_encoding(body).startswith("utf-8"):
        raise Unsupported("JSON must be sent in UTF-8")
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    syntax = np.frombuffer(unescaped.translate(None, _ALL_BUT_SYNTAX), np.uint8)
    is_quote = syntax == ord('"')
    steps = _DEPTH_STEP[syntax[~(np.logical_xor.accumulate(is_quote) | is_quote)]]
    # Each value follows a comma or an opening bracket.
    if np.count_nonzero(steps >= 0) > most_values:
        raise TooLarge(f"the body holds over {most_values:,} JSON values")
    if steps[: 2 * most_values].cumsum().max(initial=0) > deepest:
        raise BadBody(f"the body is nested too deeply: over {deepest} levels")
