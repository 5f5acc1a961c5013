"""Tells the tierwatch server what the MCP server listed, without making any message wait."""

import threading
from collections import deque
from collections.abc import Sequence

from tierwatch.api.definitions import MAX_TOOLS_IN_A_REPORT
from tierwatch.api.transport import Transport, TransportError
from tierwatch.decision.definitions import definition_digest, redacted_definition
from tierwatch.decision.gate_client import is_transient
from tierwatch.library.runtime import current_runtime
from tierwatch.log import logger
from tierwatch.proxy.messages import Message

_MOST_UNSENT = 1_000
_RETRY_SECONDS = 1.0


class ListingReporter:
    """Sends in order, and keeps trying for as long as the proxy runs."""

    def __init__(self, server_id: str) -> None:
        self._server_id = server_id
        self._runtime = current_runtime()
        self._transport = Transport(self._runtime.settings.endpoint, self._runtime.settings.token)
        self._unsent: deque[tuple[str, Sequence[Message]]] = deque()
        self._changed = threading.Condition()
        self._closed = threading.Event()
        threading.Thread(target=self._send_all, name="tierwatch-listings", daemon=True).start()

    def report(self, listing_id: str, tools: Sequence[Message]) -> None:
        with self._changed:
            for start in range(0, len(tools), MAX_TOOLS_IN_A_REPORT):
                if len(self._unsent) == _MOST_UNSENT:
                    del self._unsent[1]  # The first is being sent, and the last is the newest.
                self._unsent.append((listing_id, tools[start : start + MAX_TOOLS_IN_A_REPORT]))
            self._changed.notify_all()

    def close(self, timeout: float) -> None:
        self._closed.set()
        with self._changed:
            if not self._changed.wait_for(lambda: not self._unsent, timeout):
                logger().warning(
                    "the tools' definitions were not reported; the next listing will be"
                )

    def _send_all(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unsent)
            try:
                self._send(*self._unsent[0])
            except TransportError as error:
                if is_transient(error) and not self._closed.is_set():
                    self._closed.wait(_RETRY_SECONDS)
                    continue
                logger().warning("the tools' definitions could not be reported: %s", error)
            with self._changed:
                self._unsent.popleft()
                self._changed.notify_all()

    def _send(self, listing_id: str, tools: Sequence[Message]) -> None:
        mask = self._runtime.policy_watch.current.ours.redactor.text
        listed = [
            {
                "name": tool["name"].encode(errors="replace").decode(),
                "digest": definition_digest(tool),
                "definition": redacted_definition(tool, mask),
            }
            for tool in tools
        ]
        listing = {"server_id": self._server_id, "listing_id": listing_id, "tools": listed}
        self._transport.json(
            "POST", "/api/v1/definitions", listing | {"agent": self._runtime.settings.agent}
        )
