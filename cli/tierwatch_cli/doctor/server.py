"""Checks the connection from this machine to the server, and what the server has received."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from tierwatch.api.client import Client
from tierwatch.api.doctor import BlindSpots, Checkup, Receipt
from tierwatch.api.transport import ApiError, Transport, TransportError
from tierwatch.export.delivery import deliver
from tierwatch.export.folders import spool_root
from tierwatch.export.ids import new_span_id, new_trace_id
from tierwatch.export.otlp import encode_instant, encode_resource
from tierwatch.export.segment import RANK_OF_CONTEXT, Segment
from tierwatch.hooks.span_sender import SpanSender
from tierwatch.policy.model import Policy
from tierwatch_cli.doctor.capture_advice import capture_advice
from tierwatch_cli.doctor.finding import CheckResult, ok, problem

_TOLERATED_SKEW_SECONDS = 5
_NEW_TOKEN = (
    "On the server, run `tierwatch token create NAME --role agent --data DIR`, "
    "and put the token in TIERWATCH_TOKEN. If people sign in, run `tierwatch login --hooks`."
)


class ServerChecks:
    def __init__(self, transport: Transport, token: str | None) -> None:
        self._transport, self._client = transport, Client(transport)
        self._spool = spool_root(transport.url, token)
        # `findings` sets this if the server returns its policy.
        self.policy: Policy | None = None

    def findings(self) -> Iterator[CheckResult]:
        url, asked = self._transport.url, time.time()
        try:
            checkup = self._client.get(Checkup, "doctor")
        except (TransportError, ValidationError) as error:
            yield from _unanswered(url, error)
            return
        answered = time.time()
        yield ok("endpoint", f"{url} is tierwatch {checkup.version}")
        yield _token(checkup)
        for damage in checkup.token_damage:
            fix = "On the server, mend or delete that, and check `tierwatch token list`."
            yield problem("token file", damage, fix)
        yield _clock(checkup.time.timestamp(), asked, answered)
        checks = {"policy": self._policy, "arguments": self._arguments}
        if checkup.token_role in ("", "agent", "admin"):
            checks = {"test span": self._test_span, "spool": self._spooled} | checks
        for name, check in checks.items():
            try:
                yield from check()
            except (TransportError, ValidationError) as error:
                fix = "See the server's log, and that it runs the same release, with --role all."
                yield problem(name, str(error).partition("\n")[0], fix)
        for text in checkup.store_problems:
            detail, _, fix = text.partition(". ")
            yield problem("store", detail, fix)
        yield _data_folder(Path(checkup.data_folder))

    def _test_span(self) -> Iterator[CheckResult]:
        """Send a span and read it back. It is no call or usage, so no total or rule counts it."""
        trace_id = new_trace_id()
        span = encode_instant("tierwatch doctor", trace_id, new_span_id(), {})
        resource = encode_resource({"service.name": "tierwatch-doctor"})
        rejections = deliver(self._transport, [Segment(RANK_OF_CONTEXT, resource, [span])])
        if self._client.get(Receipt, f"doctor/traces/{trace_id:032x}").stored:
            yield ok("test span", "sent, and read back")
            return
        detail = rejections[0].reason if rejections else "it was accepted, but is not in the store"
        fix = "Check that /v1/traces and /api lead to servers that share one ClickHouse."
        yield problem("test span", detail, fix)

    def _spooled(self) -> Iterator[CheckResult]:
        sender = SpanSender(self._transport, self._spool)
        try:
            sender.queue.disk.adopt_abandoned()
        except OSError as error:
            detail = f"an outage would lose spans, since {self._spool} cannot be used: {error}"
            yield problem("spool", detail, "Set TIERWATCH_SPOOL_DIR to a writable folder.")
            return
        sender.deliver()
        sent = sender.queue.batches_sent
        yield ok("spool", "delivered what was waiting" if sent else "nothing is waiting")

    def _policy(self) -> Iterator[CheckResult]:
        active = self._client.policy()
        self.policy = active.policy
        if active.error:
            detail = f"the server keeps an older policy, as its file is broken: {active.error}"
            yield problem("policy", detail, "Run `tierwatch policy check` on it.")
        else:
            yield ok("policy", f"the server has version {active.version}")

    def _arguments(self) -> Iterator[CheckResult]:
        try:
            spots = self._client.get(BlindSpots, "doctor/blind-spots").items
        except ApiError as error:
            if error.status != 401:
                raise
            detail = "not checked, since reading another user's server needs a token"
            yield CheckResult("arguments", "warning", detail, _NEW_TOKEN)
            return
        for spot in spots:
            tools = ", ".join(spot.tools[:5]) + (" and others" if spot.tools[5:] else "")
            detail = f"{spot.agent} reports {tools} without arguments, so their tiers are guesses"
            yield problem("arguments", detail, capture_advice(spot.scope))
        if not spots:
            yield ok("arguments", "no recent tool lacks them")


def _unanswered(url: str, error: Exception) -> Iterator[CheckResult]:
    if isinstance(error, ApiError) and error.status == 401:
        yield ok("endpoint", f"{url} answers")
        yield problem("token", error.message, _NEW_TOKEN)
        return
    fix = (
        "Start `tierwatch serve`, or give its HTTP port (4318, not gRPC's 4317) with no path, "
        "in --url or TIERWATCH_ENDPOINT."
    )
    if isinstance(error, ValidationError) or getattr(error, "status", 0) == 404:
        yield problem("endpoint", f"{url} answers, but not as tierwatch's API", fix)
    else:
        yield problem("endpoint", str(error), fix)


def _token(checkup: Checkup) -> CheckResult:
    role, whose = checkup.token_role, f"{checkup.token_name} has the role {checkup.token_role}"
    if not role:
        return ok("token", "none was given, and this server needs none to take calls")
    if role == "agent":
        return ok("token", f"{whose}, and its calls are recorded under that name")
    if role == "admin":
        detail = f"{whose}, so an agent that holds it can approve calls"
        return CheckResult("token", "warning", detail, _NEW_TOKEN)
    return problem("token", f"{whose}, which cannot report calls", _NEW_TOKEN)


def _clock(theirs: float, asked: float, answered: float) -> CheckResult:
    skew = max(asked - theirs, theirs - answered)
    if skew <= _TOLERATED_SKEW_SECONDS:
        return ok("clock", f"within {_TOLERATED_SKEW_SECONDS} s of the server's")
    side = "ahead of" if asked > theirs else "behind"
    detail = f"{skew:.0f} s {side} the server's, so approvals may seem late or expired"
    return problem("clock", detail, "Keep both machines' time with NTP.")


def _data_folder(folder: Path) -> CheckResult:
    with suppress(OSError):
        open_to_us = os.access(folder, os.W_OK) or os.access(folder / "tokens.jsonl", os.W_OK)
        if open_to_us and (folder / "server.lock").exists():
            detail = f"this user can write {folder}, so its agents can make a token and approve"
            fix = "Run the server as another user, or on another host."
            return CheckResult("data folder", "warning", detail, fix)
    return ok("data folder", "this user cannot write it")
