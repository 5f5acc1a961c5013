"""OTLP's JSON encoding, turned into its protobuf encoding.

protobuf's own JSON parser reads hex ids as base64, refuses broken text, and is much slower.
It would also refuse a whole request for one bad span.
"""

import base64
import binascii
import json
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from google.protobuf.message import Message

from tierwatch_collector.common.errors import BadBody
from tierwatch_collector.receivers.otlp.size_check import DEEPEST_MESSAGE

# Sets one field. It takes the message, the field's JSON value, and the depth of that value.
Setter = Callable[[Any, Any, int], None]
_ID_FIELDS = ("trace_id", "span_id", "parent_span_id")
_SCALARS = {"stringValue": "string_value", "intValue": "int_value", "doubleValue": "double_value"}
_MALFORMED = (TypeError, ValueError, OverflowError)


def json_to_protobuf(body: bytes, request_type: type[Message]) -> bytes:
    request = request_type()
    try:
        _fill(request, json.loads(body.decode("utf-8-sig", errors="replace") or "{}"), 0)
    except json.JSONDecodeError as error:
        raise BadBody(f"the body is not JSON: {error}") from error
    except RecursionError as error:
        raise BadBody("the body is nested too deeply") from error
    except _MALFORMED as error:
        raise BadBody(f"the body is not an OTLP request: {str(error)[:200]}") from error
    return request.SerializeToString()


def _fill(message: Any, document: Any, depth: int) -> None:
    descriptor = message.DESCRIPTOR
    setters = _setters(descriptor)
    try:
        if type(document) is not dict:
            raise TypeError(f"expected an object for {descriptor.name}")
        for key, value in document.items() if depth < DEEPEST_MESSAGE else ():
            if value is not None and key in setters:
                setters[key](message, value, depth + 1)
    except _MALFORMED:
        if descriptor.name == "AnyValue":
            # A value of the wrong type may be the command that ran, so it is kept as text.
            message.string_value = _stray_text(document)
        elif descriptor.name in ("Span", "LogRecord"):
            # Only this span is lost. It becomes empty, and is later rejected and counted.
            message.Clear()
        else:
            raise


def _fill_attribute(attribute: Any, document: Any, depth: int) -> None:
    """Most of a request is attributes with a plain value, which this sets in one step."""
    try:
        ((kind, value),) = document["value"].items()
        attribute.key = document["key"]
        setattr(attribute.value, _SCALARS[kind], int(value) if kind == "intValue" else value)
    except (*_MALFORMED, KeyError, AttributeError):
        _fill(attribute, document, depth)


@cache
def _setters(descriptor: Any) -> dict[str, Setter]:
    fields = descriptor.fields
    return {key: _setter(field) for field in fields for key in (field.json_name, field.name)}


def _setter(field: Any) -> Setter:
    name = field.name
    if not field.message_type:
        read = _reader(field)
        if field.is_repeated:
            return lambda message, items, _: getattr(message, name).extend(
                map(read, _listed(items, field))
            )
        return lambda message, value, _: setattr(message, name, read(value))
    fill = _fill_attribute if field.message_type.name == "KeyValue" else _fill

    def set_one(message: Any, document: Any, depth: int) -> None:
        inner = getattr(message, name)
        # An empty list or map is a value too.
        inner.SetInParent()
        fill(inner, document, depth)

    def add_each(message: Any, documents: Any, depth: int) -> None:
        add = getattr(message, name).add
        for document in _listed(documents, field):
            fill(add(), document, depth)

    return add_each if field.is_repeated else set_one


def _listed(items: Any, field: Any) -> list[Any]:
    if type(items) is not list:
        raise TypeError(f"expected a list for {field.json_name}")
    return items


def _reader(field: Any) -> Callable[[Any], Any]:
    if field.name in _ID_FIELDS:
        return _id
    if field.enum_type:
        numbers = {value.name: value.number for value in field.enum_type.values}
        return lambda value: _clamped(2**31, numbers.get(str(value), value))
    by_type: dict[int, Callable[[Any], Any]] = {
        field.TYPE_STRING: _text,
        field.TYPE_BYTES: base64.b64decode,
        field.TYPE_DOUBLE: float,
        field.TYPE_BOOL: lambda flag: flag in (True, "true"),
        field.TYPE_INT64: int,
        field.TYPE_FIXED64: partial(_clamped, 2**64),
    }
    return by_type.get(field.type, partial(_clamped, 2**31))


def _clamped(bound: int, value: Any) -> int:
    """Forces a time, count, kind or flag into range, so that a bad one does not lose the span."""
    try:
        number = int(value)
    except _MALFORMED:
        return 0
    return 0 if number < 0 else number if number < bound else bound - 1


def _text(value: Any) -> str:
    text = str(value)
    if text.isascii():
        return text
    # A round trip through UTF-16 turns half of a surrogate pair into U+FFFD.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _stray_text(value: Any) -> str:
    inner = next(iter(value.values())) if type(value) is dict and len(value) == 1 else value
    return _text(inner if isinstance(inner, str) else json.dumps(inner))


def _id(value: Any) -> bytes:
    """An unreadable id becomes an empty one, so that only its own span is rejected."""
    try:
        return binascii.unhexlify(value)
    except (TypeError, ValueError):
        return b""
