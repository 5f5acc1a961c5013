"""Works out what a file holds, and everything that importing it would send."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from pathlib import Path

from tierwatch_cli.errors import BadInput
from tierwatch_cli.importing.calls import read_calls, try_each
from tierwatch_cli.importing.columns import field_named
from tierwatch_cli.importing.files import Record, decoded, read_content, records_in
from tierwatch_cli.importing.otlp import json_requests, protobuf_requests
from tierwatch_cli.importing.requests import Request, joined
from tierwatch_cli.importing.spans import SpanMaker
from tierwatch_cli.importing.times import (
    DateOrder,
    TimeReader,
    date_order_shown,
    decimal_mark_shown,
)
from tierwatch_cli.importing.transcripts import transcript_requests
from tierwatch_cli.output import count
from tierwatch_cli.transcripts.files import is_transcript
from tierwatch_cli.transcripts.history import History


@dataclass(frozen=True)
class Defaults:
    """The values to use where a file of calls gives none."""

    agent: str = ""
    zone: tzinfo | None = None
    date_order: DateOrder | None = None
    workspace: str = ""


@dataclass(frozen=True)
class Plan:
    # The file, or words for a set of transcripts.
    path: Path | str
    requests: list[Request]
    notes: list[str] = field(default_factory=list)

    @property
    def spans(self) -> int:
        return sum(request.spans for request in self.requests)


def plan_imports(paths: list[Path], defaults: Defaults) -> list[Plan]:
    """Transcripts share one plan, because one of them may repeat the calls of another."""
    transcripts = [path for path in paths if path.is_dir() or is_transcript(path)]
    plans = [plan_import(path, defaults) for path in paths if path not in transcripts]
    return [*plans, _transcripts(transcripts, defaults.agent)] if transcripts else plans


def _transcripts(paths: list[Path], agent: str) -> Plan:
    history, name = History(paths), paths[0] if len(paths) == 1 else "the transcripts"
    try:
        requests = list(joined(transcript_requests(history, agent)))
    except ValueError as error:
        raise BadInput(f"{name}: {error}") from error
    if not history.transcripts:
        raise BadInput(f"{name}: holds no transcripts of Claude Code or Codex")
    return Plan(name, requests, history.notes)


def plan_import(path: Path, defaults: Defaults) -> Plan:
    plan = _of_any_kind(path, read_content(path), defaults)
    if not plan.spans:
        raise BadInput(f"{path}: holds no spans or calls")
    return plan


def _of_any_kind(path: Path, content: bytes, defaults: Defaults) -> Plan:
    if requests := list(protobuf_requests(path, content)):
        return Plan(path, list(joined(requests)))
    text = decoded(path, content)
    if requests := list(json_requests(path, text)):
        return Plan(path, list(joined(requests)))
    return _calls(path, records_in(path, text), defaults)


def _calls(path: Path, records: list[Record], defaults: Defaults) -> Plan:
    calls = read_calls(path, records, defaults.workspace)
    dates = (call.fields.get("date") or call.fields.get("time") for call in calls)
    decimal_mark = decimal_mark_shown(call.fields.get("duration_ms") for call in calls)
    times = TimeReader(defaults.zone or UTC, defaults.date_order or date_order_shown(dates))
    saved = datetime.fromtimestamp(path.stat().st_mtime, UTC) if path.is_file() else None
    maker = SpanMaker(times, decimal_mark, defaults.agent, saved or datetime.now(UTC))
    try_each(path, calls, maker.add)

    notes = []
    if ignored := {key for record in records for key in record.value if not field_named(key)}:
        notes.append(f"ignored {', '.join(sorted(ignored)[:20])}")
    if times.used_zone and defaults.zone is None:
        notes.append("times with no zone are read as UTC (--timezone changes that)")
    if maker.undated:
        notes.append(f"{count(maker.undated, 'call')} with no time: dated when the file was saved")
    return Plan(path, list(joined(maker.requests)), notes)
