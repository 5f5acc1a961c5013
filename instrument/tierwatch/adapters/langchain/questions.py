"""Finds the questions that another process put to a person before this one resumed the run."""

from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

QUESTION_TYPE = "tool_approval"


def paused_checkpoint(request: ToolCallRequest) -> RunnableConfig | None:
    """The checkpoint to look in, if the call's task has been given an answer."""
    config, info = request.runtime.config.get("configurable", {}), request.runtime.execution_info
    answers = config.get("__pregel_scratchpad")
    if info is None or answers is None:
        return None
    if not answers.resume and answers.get_null_resume(False) is None:
        return None
    # The task's namespace is its graph's, with one more part.
    place = {"thread_id": info.thread_id, "checkpoint_ns": info.checkpoint_ns.rpartition("|")[0]}
    return {"configurable": place | {"checkpoint_id": info.checkpoint_id}}


def questions_in(saved: CheckpointTuple | None, task_id: str) -> list[dict[str, Any]]:
    """Rebuild a task's questions. A checkpoint has only the last one, and the earlier answers."""
    pending = (saved and saved.pending_writes) or ()
    writes = {channel: value for task, channel, value in pending if task == task_id}
    for asked in writes.get("__interrupt__", ()):
        if isinstance(asked.value, dict) and asked.value.get("type") == QUESTION_TYPE:
            return [asked.value] * (len(writes.get("__resume__", ())) + 1)
    return []
