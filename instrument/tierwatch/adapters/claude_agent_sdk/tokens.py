"""Token usage, out of a session's messages."""

import os
from collections import Counter, defaultdict
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, Message, ResultMessage, StreamEvent

from tierwatch.adapters._shared import Recent, count_tokens
from tierwatch.library.runtime import current_runtime

# The name of each count in a response, and in a session's totals.
_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
    "ephemeral_1h_input_tokens": "cacheCreationEphemeral1hInputTokens",
}

# A resumed session's totals start from where it left off.
_TOTALS = Recent[dict[str, Counter[str]]]()


class UsageCounter:
    """Counts each response as it ends. At a result, it adds the rest of the session's totals."""

    def __init__(self, options: ClaudeAgentOptions) -> None:
        is_new = not (options.resume or options.continue_conversation)
        self._totals = {} if is_new else _TOTALS.get(options.resume)
        self._since_totals: dict[str, Counter[str]] = defaultdict(Counter)
        self._responses: dict[str | None, dict[str, Any]] = {}

    def see(self, message: Message) -> None:
        if isinstance(message, StreamEvent):
            self._see_event(message)
        elif isinstance(message, ResultMessage) and message.model_usage:
            self._see_totals(message.session_id, message.model_usage)

    def _see_event(self, message: StreamEvent) -> None:
        match message.event:
            case {"type": "message_start", "message": response}:
                self._responses[message.parent_tool_use_id] = response
            case {"type": "message_delta", "usage": latest}:
                if response := self._responses.pop(message.parent_tool_use_id, None):
                    first = response.get("usage") or {}
                    first = first | (first.get("cache_creation") or {})
                    used = Counter({n: latest.get(n) or first.get(n) or 0 for n in _COUNTS})
                    self._since_totals[response["model"]] += used
                    _count(message.session_id, response["model"], used)

    def _see_totals(self, session: str, by_model: dict[str, Any]) -> None:
        totals = {
            model: Counter({name: usage.get(key) or 0 for name, key in _COUNTS.items()})
            for model, usage in by_model.items()
        }
        if self._totals is not None:
            # A response may spell its model in another way than the totals do.
            unplaced = sum((u for m, u in self._since_totals.items() if m not in totals), Counter())
            for model, total in totals.items():
                rest = total - self._totals.get(model, Counter()) - self._since_totals[model]
                _count(session, model, rest - unplaced)
                unplaced -= rest
        self._totals = totals
        self._since_totals.clear()
        _TOTALS.put(session, totals)


def _count(session: str, model: str, used: Counter[str]) -> None:
    read, written = used["cache_read_input_tokens"], used["cache_creation_input_tokens"]
    count_tokens(
        model,
        used["input_tokens"] + read + written,  # Anthropic counts cached tokens apart.
        used["output_tokens"],
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=used["ephemeral_1h_input_tokens"],
        provider="anthropic",
        run_id=session,
    )


def telemetry_reaches_tierwatch(options: ClaudeAgentOptions) -> bool:
    """Whether the collector already counts the tokens, from Claude Code's own log or traces."""
    env = os.environ | options.env
    ours = current_runtime().settings.endpoint.replace("localhost", "127.0.0.1")

    def is_on(name: str) -> bool:
        return env.get(name, "").lower() in ("1", "true")

    def is_sent(signal: str) -> bool:
        url = env.get(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")
        url = url or env.get("OTEL_EXPORTER_OTLP_ENDPOINT", "")
        base = url.rstrip("/").removesuffix(f"/v1/{signal.lower()}")
        is_ours = base.replace("localhost", "127.0.0.1") == ours
        return is_ours and "otlp" in env.get(f"OTEL_{signal}_EXPORTER", "")

    has_traces = is_on("CLAUDE_CODE_ENHANCED_TELEMETRY_BETA") and is_sent("TRACES")
    return is_on("CLAUDE_CODE_ENABLE_TELEMETRY") and (is_sent("LOGS") or has_traces)
