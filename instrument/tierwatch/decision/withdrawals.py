"""Requests that the gate may have allowed, though no answer came and the call did not run."""

from contextlib import suppress
from pathlib import Path

from tierwatch.api.gate import GateOutcome, GateRequest
from tierwatch.private_files import make_private
from tierwatch.vocabulary import Outcome


class Withdrawals:
    """Keeps each one until the gate has heard it, on disk too so that a later process can send it.

    Only the receipt of a call that did not run is ever written, so reading it wins nothing.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        # Each withdrawal is all in the name of an empty file, which cannot be half written.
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
