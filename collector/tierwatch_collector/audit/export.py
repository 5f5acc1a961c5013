"""Exports the audit trail in pages that together show one instant, without stopping ingest.

For example, an export begins at revision 100:

1. The first pass reads every call in the trail. Meanwhile the revision reaches 130.
2. The second pass reads the calls of revisions 101 to 130. Passes repeat until one fits in a page.
3. That last page is read while the call builder is paused, and so is the ledger's head.
4. The ledger's entries follow, up to that head.
"""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, Field

from tierwatch.api.base import Page
from tierwatch.api.trail import Checkpoint, Int64, TrailLine
from tierwatch.trail.format import FORMAT
from tierwatch_collector.audit.ledger import BEFORE_ALL, Ledger
from tierwatch_collector.audit.records import KEY, in_trail, records
from tierwatch_collector.audit.writer import AuditLogWriter
from tierwatch_collector.common.errors import Invalid
from tierwatch_collector.store.call_feed import CallFeed
from tierwatch_collector.store.database import Database

_LAST = 2**63 - 1
_AFTER_ANY_ID = "g"


class _Cursor(BaseModel):
    # This pass reads the revisions from `since` to `upto`, and the next those after `entered`.
    since: Int64 = BEFORE_ALL
    upto: Int64 = _LAST
    entered: Int64 = 0
    # The key of the last call that was exported.
    time: Int64 = BEFORE_ALL
    id: Annotated[str, Field(pattern="^[0-9a-g]{0,48}$")] = ""
    # These apply after the calls: the last ledger entry to export, and the last exported so far.
    head: Int64 | None = None
    position: Int64 = BEFORE_ALL

    @property
    def begins_a_pass(self) -> bool:
        return not self.id


@dataclass
class TrailExport:
    database: Database
    ledger: Ledger
    writer: AuditLogWriter
    feed: CallFeed
    calls_in_a_page: int = 2_000

    def page(self, text: str | None) -> Page[TrailLine]:
        lines, cursor = self._read(_parse_cursor(text)) if text else self._begin()
        following = cursor.model_dump_json().encode().hex() if cursor else None
        return Page(items=lines, next_cursor=following)

    def _begin(self) -> tuple[list[TrailLine], _Cursor]:
        self.feed.wait()
        return [TrailLine(format=FORMAT)], _Cursor(entered=self.writer.revision)

    def _read(self, cursor: _Cursor) -> tuple[list[TrailLine], _Cursor | None]:
        if cursor.head is not None:
            return self._entries(cursor, cursor.head)
        if cursor.since == BEFORE_ALL or not cursor.begins_a_pass:
            lines, following = self._calls(cursor)
            return lines, following or _Cursor(since=min(cursor.entered + 1, _LAST))
        with self.writer.paused() as revision:
            whole = _Cursor(since=cursor.since, upto=revision, entered=revision)
            lines, following = self._calls(whole)
            return lines, following or _Cursor(head=self.ledger.head()[0])

    def _calls(self, cursor: _Cursor) -> tuple[list[TrailLine], _Cursor | None]:
        database, parameters = self.database, cursor.model_dump(exclude={"head"})
        revised = "revision BETWEEN {since:Int64} AND {upto:Int64}"
        start = "fromUnixTimestamp64Micro({time:Int64}, 'UTC')"
        # Find the time at which the page ends, so that the next query reads only that period.
        ends_at = database.rows(
            f"""
            SELECT toUnixTimestamp64Micro(time) AS at FROM entered_calls
            WHERE {revised} AND time > {start} ORDER BY time LIMIT 1 OFFSET {self.calls_in_a_page}
            """,
            **parameters,
        )
        edge = ends_at[0]["at"] if ends_at else _LAST
        within = f"time BETWEEN {start} AND fromUnixTimestamp64Micro({{edge:Int64}}, 'UTC')"
        rows = database.table(
            f"""
            SELECT * FROM call_revisions FINAL
            WHERE {revised} AND {within} AND {in_trail(f"{revised} AND {within}")}
              AND (time > {start} OR lower(hex(trace_id) || hex(span_id)) > {{id:String}})
            ORDER BY {KEY} LIMIT {2 * self.calls_in_a_page}
            """,
            edge=edge,
            **parameters,
        )
        calls = records(rows)
        lines = [TrailLine(call=call) for call in calls]
        last: dict[str, Any] = {"time": edge, "id": _AFTER_ANY_ID}
        if len(calls) == 2 * self.calls_in_a_page:
            call = calls[-1]
            last = {"time": call.get("time", 0), "id": call["trace_id"] + call["span_id"]}
        elif not ends_at:
            return lines, None
        return lines, cursor.model_copy(update=last)

    def _entries(self, cursor: _Cursor, head: int) -> tuple[list[TrailLine], _Cursor | None]:
        entries = self.ledger.page(cursor.position, head)
        lines = [TrailLine(entry=entry) for entry in entries]
        if entries and entries[-1].position < head:
            return lines, _Cursor(head=head, position=entries[-1].position)
        ends = (Checkpoint(position=e.position, hash=e.hash) for e in entries[-1:])
        return [*lines, *(TrailLine(end=end) for end in ends)], None


def _parse_cursor(text: str) -> _Cursor:
    try:
        return _Cursor.model_validate_json(bytes.fromhex(text))
    except ValueError:
        raise Invalid("the cursor is not one that this route gave") from None
