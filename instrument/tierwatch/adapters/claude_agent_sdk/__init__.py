"""The Claude Agent SDK: import `query` or `ClaudeSDKClient` from here, and use it as before.

Hooks are told nothing of tokens, so the adapter reads the stream of messages too.
"""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import aclosing
from dataclasses import replace
from typing import Any, cast

import claude_agent_sdk as sdk
from claude_agent_sdk import ClaudeAgentOptions, Message, StreamEvent, Transport

from tierwatch.adapters.claude_agent_sdk.tokens import UsageCounter, telemetry_reaches_tierwatch
from tierwatch.adapters.claude_agent_sdk.tool_uses import ToolUses, approval_id

__all__ = ["ClaudeSDKClient", "approval_id", "query"]


class _Watch:
    def __init__(self, options: ClaudeAgentOptions | None, count_tokens: bool) -> None:
        options = options or ClaudeAgentOptions()
        self.tool_uses = ToolUses(options)
        counts = count_tokens and not telemetry_reaches_tierwatch(options)
        self._tokens = UsageCounter(options) if counts else None
        self._wants_events = options.include_partial_messages
        # Only the last event of a response has its true count of output tokens.
        self.options = replace(self.tool_uses.options(), include_partial_messages=True)
        self._latest: Message | None = None

    async def passing(self, stream: AsyncIterator[Message]) -> AsyncGenerator[Message, None]:
        async with aclosing(cast(AsyncGenerator[Message, None], stream)):
            async for message in stream:
                if message is not self._latest:  # `receive_response` reads `receive_messages`.
                    self._latest = message
                    if self._tokens:
                        self._tokens.see(message)
                    await self.tool_uses.see(message)
                if self._wants_events or not isinstance(message, StreamEvent):
                    yield message


async def query(
    *,
    prompt: str | AsyncIterable[dict[str, Any]],
    options: ClaudeAgentOptions | None = None,
    transport: Transport | None = None,
    count_tokens: bool = True,
) -> AsyncIterator[Message]:
    watch = _Watch(options, count_tokens)
    stream = watch.passing(sdk.query(prompt=prompt, options=watch.options, transport=transport))
    try:
        async with aclosing(stream):
            async for message in stream:
                yield message
    finally:
        watch.tool_uses.close()


class ClaudeSDKClient(sdk.ClaudeSDKClient):
    def __init__(
        self,
        options: ClaudeAgentOptions | None = None,
        transport: Transport | None = None,
        *,
        count_tokens: bool = True,
    ) -> None:
        self._watch = _Watch(options, count_tokens)
        super().__init__(self._watch.options, transport)

    def receive_messages(self) -> AsyncIterator[Message]:
        return self._watch.passing(super().receive_messages())

    def receive_response(self) -> AsyncIterator[Message]:
        return self._watch.passing(super().receive_response())

    async def disconnect(self) -> None:
        try:
            await super().disconnect()
        finally:
            self._watch.tool_uses.close()
