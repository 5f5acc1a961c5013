"""Remembers which session each of Codex's subagents belongs to.

Codex logs a subagent's events under the subagent's own thread. Only one earlier record says who
started it. If this process has not seen that record and no hook runs, the subagent is its own run.
"""

import threading

_REMEMBERED = 20_000
_LONGEST_ID = 128


class Subagents:
    """`sender` is the agent whose token came with a record. No sender can move another's calls."""

    def __init__(self) -> None:
        self._sessions: dict[tuple[str, str], str] = {}
        self._lock = threading.Lock()

    def add(self, sender: str, parent: str, thread: str) -> None:
        if parent and thread and len(parent + thread) <= 2 * _LONGEST_ID:
            with self._lock:
                self._sessions.setdefault((sender, thread), self.session(sender, parent) or parent)
                if len(self._sessions) > _REMEMBERED:
                    del self._sessions[next(iter(self._sessions))]

    def session(self, sender: str, thread: str) -> str:
        """Empty if the thread is no known subagent."""
        return self._sessions.get((sender, thread), "")
