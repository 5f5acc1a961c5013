"""The two kinds of export that the collector takes, over either transport."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from tierwatch_collector.receivers.consumer import Consumer, Sender
from tierwatch_collector.receivers.host_logs.translation import (
    logs_to_traces,
    may_have_host_traces,
    with_host_traces_translated,
)
from tierwatch_collector.receivers.otlp.decode import REJECTION_REASON
from tierwatch_collector.receivers.otlp.size_check import check_size


class Signal(NamedTuple):
    grpc_service: str
    request_type: type[Message]
    # Takes the request as protobuf, and answers once its spans are on disk.
    export: Callable[[bytes, Consumer, Sender], Awaitable[Message]]


async def _export_traces(body: bytes, consumer: Consumer, sender: Sender) -> Message:
    if may_have_host_traces(body):
        check_size(body, traces.ExportTraceServiceRequest)
        body = await asyncio.to_thread(with_host_traces_translated, body)
    response = traces.ExportTraceServiceResponse()
    if rejected := await asyncio.wrap_future(consumer.submit(body, sender)):
        response.partial_success.rejected_spans = rejected
        response.partial_success.error_message = REJECTION_REASON
    return response


async def _export_logs(body: bytes, consumer: Consumer, sender: Sender) -> Message:
    check_size(body, logs.ExportLogsServiceRequest)
    response = logs.ExportLogsServiceResponse()
    spans = await asyncio.to_thread(logs_to_traces, body, sender.agent)
    if spans and (rejected := await asyncio.wrap_future(consumer.submit(spans, sender))):
        response.partial_success.rejected_log_records = rejected
        response.partial_success.error_message = "a log record needs fields of OTLP's types"
    return response


TRACES = Signal(
    "opentelemetry.proto.collector.trace.v1.TraceService",
    traces.ExportTraceServiceRequest,
    _export_traces,
)
LOGS = Signal(
    "opentelemetry.proto.collector.logs.v1.LogsService", logs.ExportLogsServiceRequest, _export_logs
)
