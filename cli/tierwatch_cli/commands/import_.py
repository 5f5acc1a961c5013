"""`tierwatch import`."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

import typer
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tierwatch.api.transport import PROTOBUF, ApiError, Transport, TransportError
from tierwatch.conventions import attributes
from tierwatch.redaction import MASK, Redactor, omitted
from tierwatch_cli.errors import BadInput, Failed, explain
from tierwatch_cli.importing.files import parse_json
from tierwatch_cli.importing.plan import Defaults, Plan, plan_imports
from tierwatch_cli.importing.times import DateOrder
from tierwatch_cli.options import DEFAULT_URL, Json, Token, Url, connect, whole_path
from tierwatch_cli.output import count, print_error, print_json, print_line

_TRY_AGAIN = (429, 502, 503, 504)
_WAITS = (1, 2, 4, 8, 16)


def import_files(
    files: Annotated[
        list[Path],
        typer.Argument(help="OTLP, calls as JSON lines or CSV, or transcripts and their folders."),
    ],
    history: Annotated[
        bool, typer.Option("--history", help="Page nobody about these. Needs an admin's token.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the spans, redacted, and send nothing.")
    ] = False,
    agent: Annotated[str, typer.Option(help="The agent of calls that name none.")] = "",
    workspace: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The project of calls that name none.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(help="The zone of times that name none, if not UTC.")
    ] = None,
    date_order: Annotated[
        DateOrder | None, typer.Option(help="How to read a date such as 01/02/2027.")
    ] = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """Send recorded spans, calls or transcripts to a server. A second import changes nothing."""
    if timezone is not None and timezone not in available_timezones():
        raise BadInput(f"{timezone!r} is not a time zone such as UTC or Asia/Tokyo")
    server = connect(url, token)
    defaults = Defaults(
        agent, ZoneInfo(timezone) if timezone else None, date_order, whole_path(workspace)
    )
    plans = plan_imports(files, defaults)

    rejected = 0
    for plan in plans:
        for note in plan.notes:
            print_error(f"{plan.path}: {note}")
        if dry_run:
            for span in _preview(plan):
                print_json(span)
        else:
            rejected += _import(plan, server, history, as_json)
    if rejected:
        raise Failed(f"the server rejected {count(rejected, 'span')}, and stored the rest")


def _import(plan: Plan, server: Transport, history: bool, as_json: bool) -> int:
    sent, rejected, reasons = 0, 0, dict[str, None]()
    for request in plan.requests:
        try:
            answer = _post(server, request.body, history)
        except TransportError as error:
            raise Failed(
                f"{explain(error)}\n{plan.path}: stopped after {sent:,} of "
                f"{count(plan.spans, 'span')}. Importing again is safe."
            ) from error
        sent += request.spans
        rejected += answer.rejected_spans
        reasons[answer.error_message] = None
    reason = "; ".join(filter(None, reasons))
    if as_json:
        print_json(
            {"file": plan.path, "accepted": sent - rejected, "rejected": rejected, "reason": reason}
        )
    else:
        refusal = f", {rejected:,} rejected: {reason}" if rejected else ""
        print_line(f"{plan.path}: {count(sent - rejected, 'span')} accepted{refusal}")
    return rejected


def _post(server: Transport, body: bytes, history: bool) -> ExportTracePartialSuccess:
    waits, params = iter(_WAITS), {"history": "true" if history else None}
    while True:
        try:
            answer = server.request(
                "POST", "/v1/traces", body=body, content_type=PROTOBUF, params=params
            )
            return ExportTraceServiceResponse.FromString(answer).partial_success
        except DecodeError as error:
            raise TransportError(
                f"{server.url} did not answer in OTLP: is it tierwatch?"
            ) from error
        except ApiError as error:
            if error.status not in _TRY_AGAIN or (wait := next(waits, None)) is None:
                raise
            time.sleep(wait if error.retry_after is None else min(error.retry_after, 60))


def _preview(plan: Plan) -> Iterator[dict[str, Any]]:
    redactor = Redactor()
    for request in plan.requests:
        resources = ExportTraceServiceRequest.FromString(request.body).resource_spans
        for span in (s for r in resources for scope in r.scope_spans for s in scope.spans):
            yield {
                "trace_id": span.trace_id.hex(),
                "span_id": span.span_id.hex(),
                "name": redactor.text(span.name),
                "start_time_unix_nano": span.start_time_unix_nano,
                "end_time_unix_nano": span.end_time_unix_nano,
                "attributes": {a.key: _shown(a.key, a.value, redactor) for a in span.attributes},
            }


def _shown(key: str, any_value: Any, redactor: Redactor) -> str:
    text = str(getattr(any_value, any_value.WhichOneof("value") or "string_value"))
    if key == attributes.ARGUMENTS:
        try:
            return redactor.arguments(parse_json(text), 4_000)
        except (ValueError, RecursionError):
            return omitted(text)
    kind = redactor.key_kind(key)
    return redactor.text(text) if kind == "plain" else omitted(text) if kind == "body" else MASK
