"""The trail in pages, which together show one instant, though ingest never stops for long.

The first pass reads every call. Each further pass reads those revised during the one before,
until a pass fits in one page. That page is read with the settler paused, along with the ledger's
head, and the entries up to that head follow.
"""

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

_CALLS_IN_A_PAGE = 2_000
_LAST = 2**63 - 1
_AFTER_ANY_ID = "g"


class _Place(BaseModel):
    # This pass reads the revisions from `since` to `upto`, and the next those after `settled`.
    since: Int64 = BEFORE_ALL
    upto: Int64 = _LAST
    settled: Int64 = 0
    # The last call read.
    time: Int64 = BEFORE_ALL
    id: Annotated[str, Field(pattern="^[0-9a-g]{0,48}$")] = ""
    # Once the calls are done: the last entry to give, and the last given.
    head: Int64 | None = None
    position: Int64 = BEFORE_ALL

    @property
    def begins_a_pass(self) -> bool:
        return not self.id


class TrailExport:
    def __init__(
        self,
        database: Database,
        ledger: Ledger,
        writer: AuditLogWriter,
        feed: CallFeed,
        calls_in_a_page: int = _CALLS_IN_A_PAGE,
    ) -> None:
        self._database = database
        self._ledger = ledger
        self._writer = writer
        self._feed = feed
        self._size = calls_in_a_page

    def page(self, cursor: str | None) -> Page[TrailLine]:
        lines, place = self._read(_place(cursor)) if cursor else self._begin()
        following = place.model_dump_json().encode().hex() if place else None
        return Page(items=lines, next_cursor=following)

    def _begin(self) -> tuple[list[TrailLine], _Place]:
        self._feed.wait()
        return [TrailLine(format=FORMAT)], _Place(settled=self._writer.revision)

    def _read(self, place: _Place) -> tuple[list[TrailLine], _Place | None]:
        if place.head is not None:
            return self._entries(place, place.head)
        if place.since == BEFORE_ALL or not place.begins_a_pass:
            lines, following = self._calls(place)
            return lines, following or _Place(since=min(place.settled + 1, _LAST))
        with self._writer.paused() as revision:
            whole = _Place(since=place.since, upto=revision, settled=revision)
            lines, following = self._calls(whole)
            return lines, following or _Place(head=self._ledger.head()[0])

    def _calls(self, place: _Place) -> tuple[list[TrailLine], _Place | None]:
        database, parameters = self._database, place.model_dump(exclude={"head"})
        revised = "revision BETWEEN {since:Int64} AND {upto:Int64}"
        start = "fromUnixTimestamp64Micro({time:Int64}, 'UTC')"
        # Where the page will end, so that its query reads only that stretch of time.
        edges = database.rows(
            f"""
            SELECT toUnixTimestamp64Micro(time) AS at FROM entered_calls
            WHERE {revised} AND time > {start} ORDER BY time LIMIT 1 OFFSET {self._size}
            """,
            **parameters,
        )
        edge = edges[0]["at"] if edges else _LAST
        within = f"time BETWEEN {start} AND fromUnixTimestamp64Micro({{edge:Int64}}, 'UTC')"
        rows = database.table(
            f"""
            SELECT * FROM call_revisions FINAL
            WHERE {revised} AND {within} AND {in_trail(f"{revised} AND {within}")}
              AND (time > {start} OR lower(hex(trace_id) || hex(span_id)) > {{id:String}})
            ORDER BY {KEY} LIMIT {2 * self._size}
            """,
            edge=edge,
            **parameters,
        )
        calls = records(rows)
        lines = [TrailLine(call=call) for call in calls]
        last: dict[str, Any] = {"time": edge, "id": _AFTER_ANY_ID}
        if len(calls) == 2 * self._size:
            call = calls[-1]
            last = {"time": call.get("time", 0), "id": call["trace_id"] + call["span_id"]}
        elif not edges:
            return lines, None
        return lines, place.model_copy(update=last)

    def _entries(self, place: _Place, head: int) -> tuple[list[TrailLine], _Place | None]:
        entries = self._ledger.page(place.position, head)
        lines = [TrailLine(entry=entry) for entry in entries]
        if entries and entries[-1].position < head:
            return lines, _Place(head=head, position=entries[-1].position)
        ends = (Checkpoint(position=e.position, hash=e.hash) for e in entries[-1:])
        return [*lines, *(TrailLine(end=end) for end in ends)], None


def _place(cursor: str) -> _Place:
    try:
        return _Place.model_validate_json(bytes.fromhex(cursor))
    except ValueError:
        raise Invalid("the cursor is not one that this route gave") from None
