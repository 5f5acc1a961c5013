"""Counts what a request holds before it is decoded. An empty span is 2 bytes, and hundreds after.

Messages join by concatenation, so one shallow parse counts a field across all of its parents.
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
    """Refuses a request with too much in it. Gives the rest a weight, in values."""
    if len(body) <= _NOT_WORTH_COUNTING:
        return len(body)
    # In a smaller body there cannot be too many, so attributes need not be opened.
    thorough = len(body) > 2 * MAX_VALUES
    values = records = 0
    pending = [(body, request_type.DESCRIPTOR, 0)]
    while pending:
        data, descriptor, depth = pending.pop()
        try:
            shallow = _shallow_type(descriptor).FromString(data)
        except DecodeError:
            # The decoder reports a broken request, but reads on past a broken value.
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
                # One for each parent, unless a sender repeats it.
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
    """A twin of the message, whose lists and inner messages are all lists of bytes."""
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
