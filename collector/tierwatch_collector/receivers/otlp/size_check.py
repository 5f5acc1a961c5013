"""Counts what a request holds before it is decoded, because decoding can multiply its size.

An empty span has 2 bytes in a request, and hundreds after decoding. Concatenated protobuf messages
are one valid message, so a single parse of all spans, joined together, counts all their events.
"""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError, Message

from tierwatch_collector.common.errors import TooLarge
from tierwatch_collector.receivers.limits import MAX_NESTING, MAX_RECORDS, MAX_VALUES

_Field = descriptor_pb2.FieldDescriptorProto
_VALUES = ("attributes", "values", "id_keys", "description_keys")
# A map inside a map is three messages further down.
DEEPEST_MESSAGE = 3 * MAX_NESTING + 8
_NOT_WORTH_COUNTING = 16_000


def check_size(body: bytes, request_type: type[Message]) -> int:
    """Refuses a request that holds too much. Otherwise estimates how many values it holds."""
    if len(body) <= _NOT_WORTH_COUNTING:
        return len(body)
    # A smaller body cannot hold too many values, so its attributes need not be parsed.
    thorough = len(body) > 2 * MAX_VALUES
    values = records = 0
    pending = [(body, request_type.DESCRIPTOR, 0)]
    while pending:
        data, descriptor, depth = pending.pop()
        try:
            shallow = _shallow_type(descriptor).FromString(data)
        except DecodeError:
            # The decoder will refuse a broken request, but not a broken value, so count that.
            values += len(data) // 2 if descriptor.name in ("ArrayValue", "KeyValueList") else 0
            _check(values, MAX_VALUES, "attributes and values inside them")
            continue
        for counted, items in shallow.ListFields():
            field: Any = descriptor.fields_by_name[counted.name]
            if field.name in _VALUES:
                values += len(items)
                _check(values, MAX_VALUES, "attributes and values inside them")
            elif field.is_repeated:
                records += len(items)
                _check(len(items), MAX_RECORDS, field.name.replace("_", " "))
            else:
                # Each parent should have this field once, but a sender can repeat it.
                _check(len(items), MAX_VALUES, f"`{field.name}` fields")
            worth_opening = thorough or field.name not in _VALUES
            if field.message_type and worth_opening and depth < DEEPEST_MESSAGE:
                pending.append((b"".join(items), field.message_type, depth + 1))
    return values + records * (MAX_VALUES // MAX_RECORDS)


def _check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLarge(f"the request holds over {limit:,} {what}: send smaller batches")


@cache
def _shallow_type(descriptor: Any) -> Any:
    """A variant of the message type, whose lists and inner messages are all lists of bytes."""
    file = descriptor_pb2.FileDescriptorProto(name="shallow.proto")
    message = file.message_type.add(name="Shallow")
    for field in descriptor.fields:
        if field.message_type or field.is_repeated:
            message.field.add(
                name=field.name,
                number=field.number,
                type=_Field.TYPE_BYTES,
                label=_Field.LABEL_REPEATED,
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Shallow"))
