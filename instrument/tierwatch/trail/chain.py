"""Follows the hash chain, an entry at a time.

Example: entry 6 follows entry 4, so entry 5 is reported as removed. If entry 5 comes later, it is
reported as reordered. `_diagnose` names other faults by testing which change makes the hash fit.
"""

from typing import Literal

from tierwatch.api.trail import Checkpoint, Fault, TrailEntry
from tierwatch.trail.format import FIRST_PREVIOUS_HASH, entry_hash


class Chain:
    def __init__(self) -> None:
        # These are the position and hash of the last valid entry.
        self.position, self.hash = 0, FIRST_PREVIOUS_HASH
        self.fault: Fault | None = None

    @property
    def head(self) -> Checkpoint:
        return Checkpoint(position=self.position, hash=self.hash)

    def add(self, entry: TrailEntry) -> bool:
        """Add the next entry. Returns whether the chain is valid so far."""
        expected = self.position + 1
        follows = entry.previous_hash == self.hash
        if self.fault:
            # The entry that seemed to be removed has turned up later in the trail.
            if self.fault.kind == "removed" and follows:
                self.fault = _fault("reordered", expected)
        elif follows and entry.position == expected and entry.hash == entry_hash(entry):
            self.position, self.hash = expected, entry.hash
        else:
            self.fault = self._diagnose(entry, expected)
        return not self.fault

    def _diagnose(self, entry: TrailEntry, expected: int) -> Fault:
        def holds_with(**fields: object) -> bool:
            return entry_hash(entry.model_copy(update=fields)) == entry.hash

        if entry.position < expected:
            return _fault("inserted", entry.position, "its place was already taken")
        if entry.position > expected:
            moved = holds_with(position=expected)
            return _fault("reordered" if moved else "removed", expected)
        if entry.previous_hash == self.hash or holds_with(previous_hash=self.hash):
            return _fault("edited", expected, "it does not match its hash")
        if holds_with():
            return _fault("edited", max(self.position, 1), "it and the next no longer join up")
        if holds_with(position=self.position):
            return _fault("inserted", self.position, "those after it were numbered again")
        return _fault("removed", expected, "another stands in its place")


def _fault(
    kind: Literal["edited", "removed", "inserted", "reordered"], position: int, why: str = ""
) -> Fault:
    message = f"entry {position} was {kind}" + (f": {why}" if why else "")
    return Fault(kind=kind, message=message, position=position)
