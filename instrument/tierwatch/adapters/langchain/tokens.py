"""Token usage and the provider's own tool calls, out of a model's responses."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult

from tierwatch.adapters._shared import Recent, count_tokens, record_hosted_call, run_or
from tierwatch.adapters.langchain.runs import in_instrumenters_trace, messages_of, run_of

_COUNTED = Recent[bool]()


class UsageHandler(BaseCallbackHandler):
    """Counts the tokens of every model under a graph: `with_config(callbacks=[UsageHandler()])`."""

    run_inline = True

    def __init__(self) -> None:
        self._runs = Recent[str]()

    def on_chat_model_start(
        self,
        serialized: dict[str, Any],
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        metadata: dict[str, Any] | None = None,
        **_: Any,
    ) -> None:
        thread_id = (metadata or {}).get("thread_id")
        self._runs.put(run_id, run_or(thread_id or run_of(None, messages[0])))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        # Each choice repeats the usage of the whole response.
        firsts = [getattr(each[0], "message", None) for each in response.generations if each]
        _count(firsts, self._runs.take(run_id))


def counted(request: ModelRequest[Any], response: ModelResponse[Any]) -> ModelResponse[Any]:
    _count(response.result, run_of(request.runtime.execution_info, messages_of(request.state)))
    return response


def _count(messages: Sequence[Any], run_id: str | None) -> None:
    for message in messages:
        # The middleware and the handler may both see a response.
        if not isinstance(message, AIMessage) or _COUNTED.get((run_id, message.id)):
            continue
        _COUNTED.put((run_id, message.id), message.id is not None)
        usage: Mapping[str, Any] = message.usage_metadata or {}
        cached, about = usage.get("input_token_details", {}), message.response_metadata
        # Where Anthropic's package gives cache writes by their lifetime, it may leave their sum 0.
        short, long = (cached.get(f"ephemeral_{kept}_input_tokens") or 0 for kept in ("5m", "1h"))
        with in_instrumenters_trace():
            count_tokens(
                about.get("model_name") or about.get("model"),
                usage.get("input_tokens", 0),
                usage.get("output_tokens", 0),
                cache_read_tokens=cached.get("cache_read"),
                cache_write_tokens=cached.get("cache_creation") or short + long,
                cache_write_1h_tokens=long,
                provider=about.get("model_provider"),
                run_id=run_id,
            )
            for block in message.content_blocks:
                if block["type"] == "server_tool_call":
                    name, arguments = block["name"], block.get("args")
                    record_hosted_call(name, arguments, run_id=run_id, call_id=block.get("id"))
