"""Which run, user, approval and call the current code is inside."""

import contextvars
import functools
import os
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, ParamSpec, TypeVar

from opentelemetry import context as otel_context
from opentelemetry import trace
from opentelemetry.trace import SpanContext

from tierwatch.library.tracing import current_parent

P = ParamSpec("P")
R = TypeVar("R")


class Scope(NamedTuple):
    run_id: str = ""
    user: str = ""
    agent: str = ""
    approval_id: str = ""
    call: object = None  # The innermost open `Call`, if there is one.


_SCOPE = contextvars.ContextVar("tierwatch", default=Scope())  # noqa: B039 - immutable
current_scope = _SCOPE.get


class Inside:
    """Makes a scope and a span current. A generator leaves and comes back at each `yield`."""

    __slots__ = ("_context", "_scope", "_tokens")

    def __init__(self, scope: Scope, span: trace.Span | None = None) -> None:
        self._scope = scope
        self._context = None if span is None else trace.set_span_in_context(span)

    def __enter__(self) -> None:
        attached = None if self._context is None else otel_context.attach(self._context)
        self._tokens = _SCOPE.set(self._scope), attached

    def __exit__(self, *_: object) -> None:
        ours, attached = self._tokens
        self._scope = _SCOPE.get()
        try:
            _SCOPE.reset(ours)
        except ValueError:
            return  # Another context is exiting, as when an unfinished generator is collected.
        if attached is not None:
            self._context = otel_context.get_current()
            otel_context.detach(attached)


class OpenRuns:
    """Finds the run of a thread, which starts with an empty context.

    Python does not record who started a thread. So a thread is given to a run only while that run
    is the only one open, and has been since before the thread started.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._open: dict[int, tuple[Scope, SpanContext]] = {}
        self._only: tuple[Scope, SpanContext, frozenset[threading.Thread]] | None = None
        self._lock = threading.RLock()
        # Calls outside any run share this run id. Otherwise a retry could not match its approval.
        self.process_run_id = new_run_id("process")

    def add(self, scope: Scope, span: SpanContext) -> None:
        with self._lock:
            self._open[span.span_id] = scope, span
            self._review()

    def remove(self, span: SpanContext) -> None:
        with self._lock:
            self._open.pop(span.span_id, None)
            self._review()

    def of_this_thread(self) -> tuple[Scope, SpanContext] | None:
        only = self._only
        return None if only is None or threading.current_thread() in only[2] else only[:2]

    def _review(self) -> None:
        self._only = None
        if len(self._open) == 1:
            ((scope, span),) = self._open.values()
            self._only = scope, span, frozenset(threading.enumerate())


def new_run_id(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:16]}"


OPEN_RUNS = OpenRuns()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=OPEN_RUNS.reset)


def locate() -> tuple[Scope, SpanContext | None]:
    """Return the current scope, with a run id filled in, and the parent for a new span."""
    scope, parent = _SCOPE.get(), current_parent()
    if scope.run_id:
        return scope, parent
    if found := OPEN_RUNS.of_this_thread():
        run, run_span = found
        # A thread that is in another trace does not belong to this run.
        if parent is None or parent.trace_id == run_span.trace_id:
            return run._replace(approval_id=scope.approval_id), parent or run_span
    run_id = OPEN_RUNS.process_run_id if parent is None else f"{parent.trace_id:032x}"
    return scope._replace(run_id=run_id), parent


@contextmanager
def approval(approval_id: str) -> Iterator[None]:
    """Cite an approval on the calls inside. The server checks that it covers them."""
    if not isinstance(approval_id, str) or not approval_id.strip():
        raise ValueError(f"an approval id is text such as 'apr_123', not {approval_id!r}")
    with Inside(_SCOPE.get()._replace(approval_id=approval_id.strip())):
        yield


def bind(function: Callable[P, R]) -> Callable[P, R]:
    """Tie a function to the current run, approval and trace, whichever thread calls it."""
    context = contextvars.copy_context()

    @functools.wraps(function)
    def bound(*args: P.args, **kwargs: P.kwargs) -> R:
        return context.copy().run(function, *args, **kwargs)

    return bound
