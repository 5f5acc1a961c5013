"""Claude Code's transcripts.

An `assistant` line has a `tool_use` block, and a later `user` line has its `tool_result`. One
response takes a line for each block, and each of those lines repeats the response's `usage`.
"""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from tierwatch.hooks.hosts import CLAUDE_CODE
from tierwatch.vocabulary import Outcome
from tierwatch_cli.transcripts.records import (
    TokenUsage,
    TranscriptCall,
    first_text,
    is_unique,
    object_at,
    text_at,
    time_of,
    tokens_at,
)

_NEVER_RAN = re.compile(
    r"(Error: )?(The user doesn't want to|Permission (to use|for this)|PreToolUse:|Hook PreToolUse"
    r"|Claude requested permissions|This (Bash )?command (requires approval|contains multiple)"
    r"|<tool_use_error>(Blocked|InputValidationError))"
)


def wrote(record: dict[str, Any]) -> bool:
    kind = record.get("type")
    has_message = isinstance(record.get("message") or record.get("data"), dict)
    return has_message and kind in ("assistant", "user", "progress")


class ClaudeCodeReader:
    """Reads one file. `workspaces` has the folder that each session began in, for all files."""

    def __init__(self, name: str, saved_at: datetime, workspaces: dict[str, str]) -> None:
        self._session, self._time, self._workspaces = name, saved_at, workspaces
        self._workspace = self._cwd = ""
        self._open: dict[str, list[TranscriptCall]] = {}

    def read(self, record: dict[str, Any]) -> Iterator[TranscriptCall | TokenUsage]:
        self._note_place(record)
        # Some releases show a subagent's lines inside its parent's `progress` lines.
        if record["type"] == "progress":
            record = object_at(object_at(record, "data"), "message")
        if not (message := object_at(record, "message")):
            return
        self._time = time_of(record, self._time)
        content = message.get("content")
        for block in content if isinstance(content, list) else ():
            match block:
                case {"type": "tool_use", "name": str(name)} if name:
                    self._begin(name, block)
                case {"type": "tool_result", "tool_use_id": str(id_)} if id_ in self._open:
                    yield self._end(id_, block)
        if usage := object_at(message, "usage"):
            yield self._usage(record, message, usage)

    def unfinished(self) -> Iterator[TranscriptCall]:
        for calls in self._open.values():
            yield from calls

    def _note_place(self, record: dict[str, Any]) -> None:
        # A fork's copy of a line names the session in which the call was really made.
        origin = object_at(record, "forkedFrom") or record
        self._session = text_at(origin, "sessionId") or self._session
        self._cwd = text_at(record, "cwd") or self._cwd
        if self._cwd and not self._workspace:
            # A subagent's file starts wherever its parent's shell was at that moment.
            began_in = self._workspaces.setdefault(self._session, self._cwd)
            self._workspace = began_in if record.get("isSidechain") else self._cwd

    def _begin(self, name: str, block: dict[str, Any]) -> None:
        call_id, place = text_at(block, "id"), (self._workspace, self._cwd)
        call = TranscriptCall(
            CLAUDE_CODE, self._session, call_id, self._time, name, block.get("input"), *place
        )
        self._open.setdefault(call_id, []).append(call)

    def _end(self, call_id: str, result: dict[str, Any]) -> TranscriptCall:
        call = self._open[call_id].pop()
        if not self._open[call_id]:
            del self._open[call_id]
        call.outcome, call.ended_at = Outcome.OK, self._time
        if result.get("is_error"):
            never_ran = _NEVER_RAN.match(first_text(result.get("content")))
            call.outcome = Outcome.BLOCKED if never_ran else Outcome.ERROR
        return call

    def _usage(
        self, record: dict[str, Any], message: dict[str, Any], usage: dict[str, Any]
    ) -> TokenUsage:
        # Anthropic counts cached tokens apart from `input_tokens`.
        cached = [tokens_at(usage, f"cache_{kind}_input_tokens") for kind in ("read", "creation")]
        whole_input = tokens_at(usage, "input_tokens") + sum(cached)
        if not is_unique(identity := text_at(message, "id")):
            identity = f"{identity or self._time} {text_at(record, 'requestId')} {whole_input}"
        model, output = text_at(message, "model"), tokens_at(usage, "output_tokens")
        for_an_hour = tokens_at(object_at(usage, "cache_creation"), "ephemeral_1h_input_tokens")
        counts = whole_input, output, cached[0], cached[1], for_an_hour
        return TokenUsage(CLAUDE_CODE, self._session, identity, self._time, model, *counts)
