"""Checks a whole trail in one pass, whether it comes from a server or from a file."""

import json
from collections.abc import Iterable, Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from tierwatch.api.trail import Checkpoint, Expiry, Fault, TrailEntry, TrailLine, Verification
from tierwatch.trail.calls import CallMatcher
from tierwatch.trail.chain import Chain
from tierwatch.trail.expiry import RetentionHistory
from tierwatch.trail.format import CALLS_ENTERED, DATA_EXPIRED, POLICY_CHANGED, EnteredCall

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# How far the server's clock may be ahead of the checker's.
_SKEW = timedelta(days=1)


class _CallsBody(BaseModel):
    calls: list[EnteredCall]


def check_trail(lines: Iterable[TrailLine], checkpoints: Sequence[Checkpoint] = ()) -> Verification:
    with closing(CallMatcher()) as calls:
        checker = _Checker(calls, checkpoints)
        for line in lines:
            checker.read(line)
        return checker.result()


class _Checker:
    def __init__(self, calls: CallMatcher, checkpoints: Sequence[Checkpoint]) -> None:
        self._calls = calls
        self._checkpoints = checkpoints
        self._chain = Chain()
        self._retention = RetentionHistory()
        self._expiries: list[Expiry] = []
        self._end: Checkpoint | None = None
        # This is the first fault in an entry whose hash is valid.
        self._fault: Fault | None = None

    def read(self, line: TrailLine) -> None:
        if line.call is not None:
            self._calls.stored(line.call)
        if line.entry and self._chain.add(line.entry) and not self._fault:
            self._fault = self._against_checkpoints(line.entry) or self._check_body(line.entry)
        self._end = line.end

    def result(self) -> Verification:
        horizon = max((expiry.before for expiry in self._expiries), default=_EPOCH)
        present, expired, call_fault = self._calls.match((horizon - _EPOCH) // timedelta.resolution)
        # Calls come last, because a damaged ledger makes sound calls look wrong too.
        fault = self._fault or self._chain.fault or self._cut() or call_fault
        return Verification(
            ok=not fault,
            fault=fault,
            head=self._chain.head,
            calls=present,
            expired_calls=expired,
            expiries=self._expiries,
            checkpoints=len(self._checkpoints),
        )

    def _against_checkpoints(self, entry: TrailEntry) -> Fault | None:
        at = entry.position
        if all(each.hash == entry.hash for each in self._checkpoints if each.position == at):
            return None
        message = (
            f"entry {at} differs from the checkpoint: the chain was rewritten there or earlier, "
            "or the checkpoint is of another ledger"
        )
        return Fault(kind="edited", message=message, position=at)

    def _check_body(self, entry: TrailEntry) -> Fault | None:
        try:
            time = _EPOCH + entry.time * timedelta.resolution
            if entry.kind == CALLS_ENTERED:
                self._calls.entered(entry, _CallsBody.model_validate_json(entry.body).calls)
            elif entry.kind == POLICY_CHANGED:
                self._retention.record(time, dict(json.loads(entry.body)))
            elif entry.kind == DATA_EXPIRED:
                before = json.loads(entry.body)["before"]
                return self._expire(Expiry(position=entry.position, time=time, before=before))
        except (ValueError, TypeError, KeyError, OverflowError):
            message = f"entry {entry.position} was edited: no server writes such a {entry.kind}"
            return Fault(kind="edited", message=message, position=entry.position)
        return None

    def _expire(self, expiry: Expiry) -> Fault | None:
        allowed = self._retention.cutoff(min(expiry.time, datetime.now(UTC) + _SKEW))
        if expiry.before <= allowed:
            self._expiries.append(expiry)
            return None
        message = (
            f"entry {expiry.position} expires what arrived before {expiry.before:%Y-%m-%d}, "
            f"but the policy keeps all since {allowed:%Y-%m-%d}"
        )
        return Fault(kind="early_expiry", message=message, position=expiry.position)

    def _cut(self) -> Fault | None:
        last = self._chain.position
        if (confirmed := max((each.position for each in self._checkpoints), default=0)) > last:
            why = f"a checkpoint has entry {confirmed}"
        elif self._end != self._chain.head:
            why = "the trail's last line does not confirm that"
        else:
            return None
        message = f"the tail was cut: the ledger ends at entry {last}, and {why}"
        return Fault(kind="cut", message=message, position=last + 1)
