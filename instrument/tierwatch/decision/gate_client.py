"""Asks the gate about a call, and waits for people to answer."""

import os
import time
from dataclasses import asdict, fields, replace
from pathlib import Path
from threading import Event, Thread
from typing import Any
from urllib.parse import quote

from tierwatch.api.gate import GateAnswer, GateOutcome, GateRequest
from tierwatch.api.transport import ApiError, Transport, TransportError, Unreachable
from tierwatch.decision.withdrawals import Withdrawals
from tierwatch.log import logger
from tierwatch.vocabulary import Decision, Tier

PENDING = "pending"

_FINISH = "/api/v1/gate/finish"
_RESEND_INTERVAL = 1.0
_LONG_POLL = 20.0
_MIN_POLL_INTERVAL = 0.25
_ANSWER_FIELDS = {field.name for field in fields(GateAnswer)}


def is_transient(error: TransportError) -> bool:
    """Whether trying again later can help."""
    return not isinstance(error, ApiError) or error.status == 429 or error.status >= 500


class GateClient:
    def __init__(self, transport: Transport, spool: Path | None = None) -> None:
        """Clients with the same `spool` send each other's withdrawals."""
        self._transport = transport
        # This folder is beside the spool, because the spool would adopt any folder inside it.
        self._withdrawals = Withdrawals(spool and spool.with_suffix(".withdrawals"))
        self._sender: Thread | None = None

    def check(self, request: GateRequest) -> GateAnswer:
        """Raises TransportError when there is no answer that can be trusted."""
        # If this call is a retry, its first attempt may still hold the approval or budget.
        self.send_withdrawals()
        request = replace(request, receipt=os.urandom(16).hex())
        try:
            return self._answer(request)
        except BaseException as error:
            if not isinstance(error, TransportError) or is_transient(error):
                self._withdrawals.add(request)
            raise

    def finish(self, outcome: GateOutcome) -> None:
        """The tool has run by now, so a failure here must not cost the agent its result."""
        try:
            self._transport.json("POST", _FINISH, asdict(outcome))
        except TransportError as error:
            logger().warning("tierwatch could not tell the gate how a call ended: %s", error)
            if outcome.receipt:
                self._withdrawals.add(outcome)

    def send_withdrawals(self) -> None:
        """Tell the gate of calls that did not run. Raises TransportError if any is left to send."""
        for withdrawal in self._withdrawals.pending():
            try:
                self._transport.json("POST", _FINISH, asdict(withdrawal))
            except TransportError as error:
                if is_transient(error):
                    raise
                logger().warning("the gate refused to take back a call: %s", error)
            self._withdrawals.remove(withdrawal)

    def withdraw_in_background(self) -> None:
        """Keep sending withdrawals until the gate has them all, or this process ends."""
        if self._withdrawals.pending() and not (self._sender and self._sender.is_alive()):
            self._sender = Thread(target=self._keep_sending, name="tierwatch-withdraw", daemon=True)
            self._sender.start()

    def wait(self, approval_id: str, timeout: float, stop: Event | None = None) -> dict[str, Any]:
        """Return the approval once it is decided or time is up, even across a server restart."""
        stop = stop or Event()
        deadline = time.monotonic() + timeout
        path = f"/api/v1/approvals/{quote(approval_id, safe='')}"
        approval: dict[str, Any] = {"state": PENDING}
        while not stop.is_set():
            asked = time.monotonic()
            seconds = round(min(max(deadline - asked, 0), _LONG_POLL), 3)
            try:
                approval = self._transport.json(
                    "GET", path, params={"wait": seconds}, timeout=seconds + self._transport.timeout
                )
            except TransportError as error:
                if not is_transient(error):
                    raise
            now = time.monotonic()
            if approval["state"] != PENDING or now >= deadline:
                break
            stop.wait(min(asked + _MIN_POLL_INTERVAL, deadline) - now)
        return approval

    def _answer(self, request: GateRequest) -> GateAnswer:
        found = self._transport.json("POST", "/api/v1/gate/check", asdict(request))
        try:
            answer = GateAnswer(**{name: found[name] for name in _ANSWER_FIELDS & found.keys()})
            answer.decision, answer.risk_tier = Decision(answer.decision), Tier(answer.risk_tier)
        except (AttributeError, TypeError, ValueError) as error:
            raise Unreachable(f"{self._transport.url} gave no decision") from error
        return answer

    def _keep_sending(self) -> None:
        while True:
            try:
                return self.send_withdrawals()
            except TransportError:
                time.sleep(_RESEND_INTERVAL)
