"""Reads files of OTLP traces, as protobuf or JSON. A file of another kind gives no request."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tierwatch_cli.errors import BadInput
from tierwatch_cli.importing.files import is_json, json_values
from tierwatch_cli.importing.requests import Request, split
from tierwatch_collector.common.errors import BadBody
from tierwatch_collector.receivers.otlp.json_body import json_to_protobuf

_PROTOBUF_SUFFIXES = {".pb", ".binpb", ".proto", ".protobuf", ".bin"}


def protobuf_requests(path: Path, content: bytes) -> Iterator[Request]:
    # A request starts with the same byte as a blank line, but text then fails to parse.
    is_named = not _PROTOBUF_SUFFIXES.isdisjoint(path.suffixes)
    if is_named or content.startswith(b"\n"):
        try:
            yield from split(content)
        except ValueError as error:
            raise BadInput(f"{path}: {error}") from error
        except DecodeError as error:
            if is_named or b"\0" in content:
                raise BadInput(f"{path}: not a whole OTLP trace request in protobuf") from error


def json_requests(path: Path, text: str) -> Iterator[Request]:
    """Yield one request at a time, since parsed JSON takes far more memory than its text."""
    values = json_values(path, text, json.JSONDecoder()) if is_json(path, text) else ()
    for number, (line, value) in enumerate(record for record in values if record.value):
        if not _has(value, "resourceSpans", "resource_spans"):
            if number == 0 and not _has(value, "resourceLogs", "resourceMetrics"):
                return
            raise BadInput(f"{path}:{line}: expected an OTLP trace request, with `resourceSpans`")
        try:
            yield from split(
                json_to_protobuf(json.dumps(value).encode(), ExportTraceServiceRequest)
            )
        except (BadBody, ValueError, DecodeError) as error:
            raise BadInput(f"{path}:{line}: {error}") from error


def _has(value: Any, *keys: str) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(keys)
