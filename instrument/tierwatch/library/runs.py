"""`tierwatch.run` and `tierwatch.record_usage`."""

import os
from collections.abc import Iterable
from types import TracebackType
from typing import Any, Self

from tierwatch.conventions import attributes as names
from tierwatch.digests import canonical_json
from tierwatch.library.error_messages import error_message
from tierwatch.library.evidence import check_evidence
from tierwatch.library.explicit import text
from tierwatch.library.runtime import current_runtime
from tierwatch.library.scope import OPEN_RUNS, Inside, Scope, current_scope, locate, new_run_id
from tierwatch.library.tracing import OpenSpan, current_parent
from tierwatch.library.waiting import in_thread

FilePath = str | os.PathLike[str]


class Run:
    """One task of an agent. Use it with `with` or `async with`."""

    def __init__(self, run_id: str, user: str, agent: str, evidence: list[str]) -> None:
        self.id = run_id
        self._user = user
        self._agent = agent
        self._evidence = evidence

    def __enter__(self) -> Self:
        self._runtime = runtime = current_runtime()
        outer = current_scope()
        agent = self._agent or outer.agent or runtime.settings.agent
        scope = Scope(self.id, self._user or outer.user, agent, outer.approval_id)
        self._attributes = _identity(scope)
        self._span = span = OpenSpan(runtime.tracing, f"invoke_agent {agent}", current_parent())
        span.start(self._attributes | {names.OPERATION: "invoke_agent"})
        span.record_child("run started", self._attributes | {names.RUN_STATE: "started"})
        OPEN_RUNS.add(scope, span.context)
        self._inside = Inside(scope, span.current)
        self._inside.__enter__()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        self._leave()
        self._end(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, _: object, error: BaseException | None, __: TracebackType | None
    ) -> None:
        self._leave()
        if self._evidence:  # Reading the files would block the event loop.
            await in_thread(lambda: self._end(error))
        else:
            self._end(error)

    def _leave(self) -> None:
        self._inside.__exit__()
        OPEN_RUNS.remove(self._span.context)

    def _end(self, error: BaseException | None) -> None:
        assessor = self._runtime.policy_watch.current.ours
        safe, message = assessor.safe_text, None
        clean_exit = isinstance(error, SystemExit) and not error.code
        if clean_exit or isinstance(error, GeneratorExit):
            error = None
        state = "ok" if error is None else "error"
        attributes = self._attributes | {names.OPERATION: "invoke_agent", names.RUN_STATE: state}
        if self._evidence:
            found, missing = check_evidence(self._evidence, self._runtime.settings.workspace)
            digests = {safe(path): digest for path, digest in found.items()}
            attributes[names.RUN_EVIDENCE] = canonical_json(digests)
            if missing:
                attributes[names.RUN_MISSING_EVIDENCE] = canonical_json([*map(safe, missing)])
        if error is not None:
            attributes[names.ERROR_TYPE] = type(error).__name__
            message = error_message(error, assessor, self._span.context.trace_id)
        self._span.copy_if_missed()
        self._span.end(attributes, message)


def run(
    run_id: str | None = None,
    *,
    user: str | None = None,
    agent: str | None = None,
    evidence: FilePath | Iterable[FilePath] = (),
) -> Run:
    """Group the calls inside under one run. `evidence` names the files that prove it done."""
    paths = [evidence] if isinstance(evidence, str | os.PathLike) else evidence
    run_id = text(run_id) or new_run_id("run")
    return Run(run_id, text(user), text(agent), [os.fspath(path) for path in paths])


def record_usage(
    model: str,
    input_tokens: int | None = 0,
    output_tokens: int | None = 0,
    *,
    cache_read_tokens: int | None = 0,
    cache_write_tokens: int | None = 0,
    cache_write_1h_tokens: int | None = 0,
    provider: str | None = None,
    run_id: str | None = None,
    user: str | None = None,
    agent: str | None = None,
) -> None:
    """Count one model response towards the run. `input_tokens` includes the cached ones."""
    runtime = current_runtime()
    scope, parent = locate()
    agent = text(agent) or scope.agent or runtime.settings.agent
    attributes = _identity(Scope(text(run_id) or scope.run_id, text(user) or scope.user, agent))
    attributes |= {
        names.OPERATION: "chat",
        names.MODEL: text(model),
        names.INPUT_TOKENS: _count(input_tokens, "input_tokens"),
        names.OUTPUT_TOKENS: _count(output_tokens, "output_tokens"),
    }
    optional = {
        names.CACHE_READ_TOKENS: _count(cache_read_tokens, "cache_read_tokens"),
        names.CACHE_WRITE_TOKENS: _count(cache_write_tokens, "cache_write_tokens"),
        names.CACHE_WRITE_1H_TOKENS: _count(cache_write_1h_tokens, "cache_write_1h_tokens"),
        names.PROVIDER: text(provider),
    }
    attributes |= {name: value for name, value in optional.items() if value}
    tracing = runtime.tracing
    if runtime.settings.tracer_provider is None:
        # The application's back end would add these tokens to those of its own instrumenter.
        tracing = tracing._replace(mirrors=None)
    span = OpenSpan(tracing, f"chat {model}", parent)
    span.start(attributes)
    span.end(attributes)
    runtime.has_unsent_usage = True


def _identity(scope: Scope) -> dict[str, Any]:
    identity = {names.AGENT: scope.agent, names.AGENT_RUN_ID: scope.run_id}
    return identity | {names.USER: scope.user} if scope.user else identity


def _count(tokens: Any, name: str) -> int:
    try:
        if 0 <= (count := int(tokens or 0)) < 2**63 and count == (tokens or 0):
            return count
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{name} must be a whole number from 0 up, not {tokens!r}")
