"""A lenient variant of OTLP's message types, which protobuf and ptars can both read.

It differs from the official schema in two ways. Text is `bytes`, because protobuf refuses a whole
request for one invalid character. Nested values stay encoded, because Arrow has no recursive types.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

_Field = descriptor_pb2.FieldDescriptorProto
_NESTED = ("array_value", "kvlist_value")


def _loosen(message: descriptor_pb2.DescriptorProto) -> None:
    for field in message.field:
        if field.type == _Field.TYPE_STRING or field.name in _NESTED:
            field.type = _Field.TYPE_BYTES
            field.ClearField("type_name")
    for nested in message.nested_type:
        _loosen(nested)


def _lenient_pool() -> descriptor_pool.DescriptorPool:
    pool = descriptor_pool.DescriptorPool()
    traces, logs = (trace_pb2, trace_service_pb2), (logs_pb2, logs_service_pb2)
    for module in (common_pb2, resource_pb2, *traces, *logs):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in file.message_type:
            _loosen(message)
        pool.Add(file)
    return pool


_POOL = _lenient_pool()


def _lenient(official: Any) -> Any:
    return message_factory.GetMessageClass(
        _POOL.FindMessageTypeByName(official.DESCRIPTOR.full_name)
    )


TraceRequest = _lenient(trace_service_pb2.ExportTraceServiceRequest)
LogsRequest = _lenient(logs_service_pb2.ExportLogsServiceRequest)
ArrayValue = _lenient(common_pb2.ArrayValue)
KeyValueList = _lenient(common_pb2.KeyValueList)
