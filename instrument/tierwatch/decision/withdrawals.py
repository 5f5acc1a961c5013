"""Withdrawals: messages that tell the gate that a call did not run after all.

Example: the gate allows a call and uses up its approval, but the answer is lost on the way. The
call does not run, so its withdrawal makes the gate give the approval back.
"""

from contextlib import suppress
from pathlib import Path

from tierwatch.api.gate import GateOutcome, GateRequest
from tierwatch.private_files import make_private
from tierwatch.vocabulary import Outcome


class Withdrawals:
    """Keeps each withdrawal until it is sent, also on disk so that a later process can send it.

    Only the receipt of a call that did not run is written, so an agent gains nothing from it.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        # A withdrawal is stored as the name of an empty file, which cannot be half written.
        self._names: set[str] = set()

    def add(self, call: GateRequest | GateOutcome) -> None:
        name = _name(call)
        self._names.add(name)
        if self._folder:
            with suppress(OSError):  # This process can still send it from memory.
                make_private(self._folder)
                (self._folder / name).touch(mode=0o600)

    def pending(self) -> list[GateOutcome]:
        names = self._names.copy()
        if self._folder:
            with suppress(OSError):
                names.update(file.name for file in self._folder.glob("*-*-*"))
        return [
            GateOutcome(trace_id=trace, span_id=span, outcome=Outcome.BLOCKED, receipt=receipt)
            for trace, span, receipt in (name.split("-", 2) for name in names)
        ]

    def remove(self, call: GateOutcome) -> None:
        name = _name(call)
        self._names.discard(name)
        if self._folder:
            with suppress(OSError):
                (self._folder / name).unlink()


def _name(call: GateRequest | GateOutcome) -> str:
    return f"{call.trace_id}-{call.span_id}-{call.receipt}"
