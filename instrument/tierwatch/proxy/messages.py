"""Parses JSON-RPC, and detects messages that different servers could read differently.

Example: in `{"name": "read", "name": "delete"}`, one parser keeps the first name and another keeps
the second. The proxy could check one tool while the server runs the other, so enforcing refuses it.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

Message = dict[str, Any]
RequestId = str | int | float

CALL, LIST, CANCELLED = "tools/call", "tools/list", "notifications/cancelled"
PARSE_ERROR, INVALID_REQUEST = -32700, -32600
MAX_MESSAGE_BYTES = 256 << 20

_ENVELOPE_KEYS = ("jsonrpc", "id", "method", "params")
_CALL_KEYS = ("name", "arguments")


class Frame(NamedTuple):
    """One line, body or event."""

    items: list[Any]
    is_batch: bool = False
    ambiguity: str = ""

    def encode(self, items: list[Any]) -> bytes:
        """Encode other items in this frame's shape: as a batch, or as one message."""
        return encode(items if self.is_batch or len(items) > 1 else items[0])


def read_strictly(raw: bytes) -> Frame:
    try:
        return _frame(_STRICT.decode(raw.decode()))
    except (ValueError, RecursionError) as error:
        ambiguity = str(error) if isinstance(error, _Ambiguous) else "it is not plain JSON in UTF-8"
    # Some server may read this as a call, so it is recorded as one even if it cannot be parsed.
    stand_in = [{"method": CALL}] if CALL.encode() in raw else []
    frame = read_leniently(raw)
    return Frame(frame.items or stand_in, frame.is_batch, ambiguity)


def read_leniently(raw: bytes) -> Frame:
    with suppress(ValueError, RecursionError):
        return _frame(json.loads(raw.decode("utf-8-sig", "replace"), strict=False))
    return Frame([])


def ambiguity_of(item: Any) -> str:
    if not isinstance(item, dict):
        return "it is not a JSON-RPC message"
    if misspelt := _misspelt(item, _ENVELOPE_KEYS):
        return misspelt
    method, params = item.get("method", ""), item.get("params")
    if not isinstance(method, str):
        return "its method is not text"
    if method != CALL:
        resembles = _folded(method.partition("\0")[0].strip()) == _folded(CALL)
        return f"its method is nearly {CALL}" if resembles else ""
    if id_of(item) is None:
        return "a call needs an id, which is text or a number"
    if not isinstance(params, dict) or not name_of(item).isprintable() or not name_of(item):
        return "a call needs the name of a tool"
    if not isinstance(params.get("arguments"), dict | None):
        return "the arguments are not an object"
    return _misspelt(params, _CALL_KEYS)


def differ_only_in_case(keys: Iterable[str]) -> bool:
    """Whether two keys differ only in case. Go's JSON parser takes `Path` for `path`."""
    distinct = set(keys)
    return len(set(map(_folded, distinct))) < len(distinct)


def id_of(item: Any, key: str = "id") -> RequestId | None:
    found = item.get(key) if isinstance(item, dict) else None
    return found if type(found) in (str, int, float) else None


def request_ids(items: Iterable[Any]) -> tuple[RequestId, ...]:
    asked = (id_of(item) for item in items if method_of(item))
    return tuple(each for each in asked if each is not None)


def method_of(item: Any) -> str:
    return text_at(item, "method")


def name_of(message: Message) -> str:
    return text_at(message.get("params"), "name")


def text_at(holder: Any, key: str) -> str:
    found = holder.get(key) if isinstance(holder, dict) else None
    return found if isinstance(found, str) else ""


def object_at(holder: Any, key: str) -> dict[str, Any]:
    found = holder.get(key) if isinstance(holder, dict) else None
    return found if isinstance(found, dict) else {}


def refusal(request_id: RequestId, reason: str) -> Message:
    content = [{"type": "text", "text": reason}]
    result = {"content": content, "isError": True, "resultType": "complete"}
    return {"jsonrpc": "2.0", "id": request_id, "result": result}


def failure(request_id: RequestId | None, code: int, reason: str) -> Message:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": reason}}


def encode(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


class _Ambiguous(ValueError):
    pass


def _frame(value: Any) -> Frame:
    return Frame(value, True) if isinstance(value, list) else Frame([value])


def _folded(text: str) -> str:
    return text.upper().casefold()


def _misspelt(holder: Message, keys: tuple[str, ...]) -> str:
    odd = (_folded(key.partition("\0")[0]) for key in holder if key not in keys)
    return next((f"it spells the key {key} in another way" for key in odd if key in keys), "")


def _unique_keys(pairs: list[tuple[str, Any]]) -> Message:
    if len(found := dict(pairs)) < len(pairs):
        raise _Ambiguous("an object in it has the same key twice")
    return found


def _no_constant(name: str) -> None:
    raise _Ambiguous(f"{name} is not JSON")


_STRICT = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=_no_constant)
