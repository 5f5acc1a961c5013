"""OTLP attribute values as text. Lists and maps become JSON."""

import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf.message import DecodeError

from tierwatch.redaction import omitted
from tierwatch_collector.common.columns import EMPTY, map_distinct, to_text
from tierwatch_collector.receivers.limits import MAX_COUNT, MAX_NESTING
from tierwatch_collector.receivers.otlp.wire import ArrayValue, KeyValueList


def values_as_text(values: pa.StructArray) -> pa.Array:
    conversions: dict[str, Callable[[pa.Array], pa.Array]] = {
        "int_value": _cast,
        "double_value": _cast,
        "bool_value": _cast,
        "array_value": lambda column: map_distinct(column, lambda raw: _json(_list(raw, 0))),
        "kvlist_value": lambda column: map_distinct(column, lambda raw: _json(_map(raw, 0))),
        "bytes_value": lambda column: map_distinct(column, omitted),
    }
    others = [
        convert(column)
        for name, convert in conversions.items()
        if (column := values.field(name)).null_count < len(column)
    ]
    return pc.coalesce(to_text(values.field("string_value")), *others, EMPTY)


def plain_attributes(pairs: Any) -> dict[str, Any]:
    """A message's attributes as a dict, for log records, which are not read as columns."""
    return {pair.key.decode(errors="replace"): _plain(pair.value, 0) for pair in pairs}


def _cast(column: pa.Array) -> pa.Array:
    return column.cast(pa.string())


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _list(raw: bytes, depth: int) -> Any:
    items = _items(ArrayValue, raw, depth)
    return omitted(raw) if items is None else [_plain(item, depth + 1) for item in items]


def _map(raw: bytes, depth: int) -> Any:
    if (pairs := _items(KeyValueList, raw, depth)) is None:
        return omitted(raw)
    return {pair.key.decode(errors="replace"): _plain(pair.value, depth + 1) for pair in pairs}


def _items(message_type: Any, raw: bytes, depth: int) -> Any:
    """Returns None for a value that is corrupt or too deep, so that its span is still stored."""
    try:
        return message_type.FromString(raw).values if depth < MAX_NESTING else None
    except DecodeError:
        return None


def _plain(value: Any, depth: int) -> Any:
    match kind := value.WhichOneof("value"):
        case "string_value":
            return value.string_value.decode(errors="replace")
        case "array_value":
            return _list(value.array_value, depth)
        case "kvlist_value":
            return _map(value.kvlist_value, depth)
        case "bytes_value":
            return omitted(value.bytes_value)
    return getattr(value, kind) if kind else None


def whole_number(text: str) -> int:
    try:
        return int(max(min(float(text), MAX_COUNT), -MAX_COUNT))
    except (ValueError, OverflowError):
        return 0
