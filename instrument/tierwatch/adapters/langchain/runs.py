"""Which run, and which trace, a LangChain callback belongs to."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from langgraph.runtime import ExecutionInfo
from opentelemetry import trace

from tierwatch.adapters._shared import run_or


def run_of(info: ExecutionInfo | None, messages: Sequence[Any]) -> str:
    """The run's id. Without a thread id, the id of the first message identifies the invocation."""
    first_id = next(filter(None, (getattr(message, "id", None) for message in messages)), None)
    return run_or((info and (info.thread_id or info.run_id)) or first_id)


def messages_of(state: Any) -> Sequence[Any]:
    if isinstance(state, Mapping):
        return state.get("messages") or ()
    return state if isinstance(state, list) else getattr(state, "messages", ())


def in_instrumenters_trace() -> AbstractContextManager[object]:
    """OpenInference never makes its spans current, and ours must share their trace."""
    instrumenter = sys.modules.get("openinference.instrumentation.langchain")
    is_on = instrumenter and instrumenter.LangChainInstrumentor().is_instrumented_by_opentelemetry
    if instrumenter and is_on and (span := instrumenter.get_current_span()):
        return trace.use_span(span, record_exception=False, set_status_on_exception=False)
    return nullcontext()
