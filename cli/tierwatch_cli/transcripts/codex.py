"""Codex's transcripts, which it calls rollouts.

Each line has a `type` and a `payload`. A call and its output are two `response_item` lines with
one `call_id`. A `token_count` event follows each response, and may be repeated unchanged.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

from tierwatch.hooks.codex import with_namespace_apart
from tierwatch.hooks.hosts import CODEX
from tierwatch.hooks.shell_patches import split_patch_command
from tierwatch.vocabulary import Outcome
from tierwatch_cli.transcripts import codex_scripts
from tierwatch_cli.transcripts.records import (
    TokenUsage,
    TranscriptCall,
    first_text,
    object_at,
    text_at,
    time_of,
    tokens_at,
)

_TOKENS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
_EXIT_CODE = re.compile(r'(?:^Exit code: |^Process exited with code |"exit_code": ?)(-?\d+)', re.M)
# What a command printed follows one of these, and may say anything.
_RAN = ("Chunk ID", "Exit code", "Wall time", "Script completed", "{")
_NEVER_RAN = re.compile(r"blocked by PreToolUse hook|rejected by (the )?user|\bRejected\(")


def wrote(record: dict[str, Any]) -> bool:
    kinds = ("session_meta", "turn_context", "response_item", "event_msg")
    return record.get("type") in kinds and isinstance(record.get("payload"), dict)


class CodexReader:
    """Reads one file."""

    def __init__(self, name: str, saved_at: datetime) -> None:
        self._time, self._has_header = saved_at, False
        # A subagent has a thread of its own in its parent's session.
        self._session = self._thread = name
        # The thread or turn that a response first belonged to, also where a fork has copied it.
        self._origin = name
        self._workspace = self._cwd = self._model = ""
        self._totals: dict[str, Any] = {}
        self._open: dict[str, list[TranscriptCall]] = {}
        # The calls in scripts for which no item has come. An item may follow its script's output.
        self._without_item: list[TranscriptCall] = []
        self._has_items = False
        # A subagent's file may start with a copy of its parent's lines, which has no items.
        self._first_own_line = 0

    def read(self, record: dict[str, Any]) -> Iterator[TranscriptCall | TokenUsage]:
        payload, self._time = record["payload"], time_of(record, self._time)
        line = record.get("ordinal")
        if record["type"] == "response_item" and type(line) is int and line < self._first_own_line:
            return
        match record["type"], text_at(payload, "type"):
            case "session_meta", _:
                self._note_session(payload)
            case "turn_context", _:
                self._cwd = text_at(payload, "cwd") or self._cwd
                self._workspace = self._workspace or self._cwd
                self._model = text_at(payload, "model") or self._model
                self._origin = text_at(payload, "turn_id") or self._origin
            case "response_item", "function_call" | "custom_tool_call" | "local_shell_call":
                self._begin(payload)
            case "response_item", "function_call_output" | "custom_tool_call_output":
                yield from self._end(payload)
            case "event_msg", "item_completed":
                yield from self._item(object_at(payload, "item"), text_at(payload, "thread_id"))
            case "event_msg", "token_count":
                yield from self._usage(object_at(payload, "info"))

    def unfinished(self) -> Iterator[TranscriptCall]:
        for calls in self._open.values():
            yield from (call for call in calls if not call.from_script)
        for call in self._without_item:
            # Where items are written, a command with none may be in a branch that was not taken.
            in_doubt = self._has_items and call.name == "Bash" and call.outcome is Outcome.OK
            yield replace(call, outcome=Outcome.UNKNOWN) if in_doubt else call

    def _note_session(self, meta: dict[str, Any]) -> None:
        self._origin = text_at(meta, "forked_from_id") or text_at(meta, "id") or self._origin
        if self._has_header:  # A fork repeats the header of the thread that it copies.
            return
        self._has_header, self._thread = True, text_at(meta, "id") or self._thread
        if isinstance(first := meta.get("subagent_history_start_ordinal"), int):
            self._first_own_line = first
        spawn = object_at(object_at(object_at(meta, "source"), "subagent"), "thread_spawn")
        parent = text_at(meta, "parent_thread_id") or text_at(spawn, "parent_thread_id")
        stated = text_at(meta, "session_id")
        self._session = stated if stated not in ("", self._thread) else parent or self._thread
        self._workspace = self._cwd = text_at(meta, "cwd")

    def _call(self, call_id: str, name: str, given: Any) -> TranscriptCall:
        if name == "Bash" and self._cwd[1:2] == ":":  # On Windows, Codex runs PowerShell.
            name = "shell"
        made = self._time, name, given, self._workspace, self._cwd
        return TranscriptCall(CODEX, self._session, call_id, *made, thread=self._thread)

    def _begin(self, payload: dict[str, Any]) -> None:
        call_id = text_at(payload, "call_id")
        calls = self._open.setdefault(call_id, [])
        if payload.get("name") == "exec" and (code := text_at(payload, "input")):
            for number, inner in enumerate(codex_scripts.calls_in_script(code)):
                calls.append(call := self._call(f"{call_id}/{number}", *inner))
                call.from_script = True
                self._without_item.append(call)
        else:
            calls.append(self._call(call_id, _name(payload), _input(payload)))

    def _end(self, payload: dict[str, Any]) -> Iterator[TranscriptCall]:
        outcome = _outcome(payload.get("output"))
        calls = self._open.pop(text_at(payload, "call_id"), [])
        for call in calls:
            # A script's output does not say which of several calls failed or was refused.
            is_clear = len(calls) == 1 or outcome is Outcome.OK
            call.outcome, call.ended_at = outcome if is_clear else Outcome.UNKNOWN, self._time
            if not call.from_script:
                yield call

    def _item(self, item: dict[str, Any], thread: str) -> Iterator[TranscriptCall]:
        # Any other id is that of a call which the model made directly, and which has its own line.
        call_id = text_at(item, "id")
        if not call_id.startswith("exec-") or not (named := codex_scripts.call_of_item(item)):
            return
        self._has_items = True
        call = self._call(call_id, *named)
        call.thread = thread or call.thread
        call.cwd = codex_scripts.folder_of_item(item) or call.cwd
        call.outcome, call.ended_at = codex_scripts.outcome_of_item(item), self._time
        if written := self._as_written(call):
            self._without_item = [each for each in self._without_item if each is not written]
            call.time, call.replaces = written.time, written.identity
            # The item has only a patch's headings. The hook saw the call as it was written.
            if call.name == "apply_patch" and written.name != "exec":
                call.name, call.input, call.cwd = written.name, written.input, written.cwd
        yield call

    def _as_written(self, ran: TranscriptCall) -> TranscriptCall | None:
        """The call in a script's text that an item tells of. A running script is tried first."""
        running = [call for call in self._without_item if call.ended_at is None]
        is_shell = ran.name in ("Bash", "shell")
        for call in [*running, *reversed(self._without_item)]:
            if call.name == ran.name and (not is_shell or _command(call) == _command(ran)):
                return call
            if ran.name == "apply_patch" and call.ended_at is None and _is_shell_patch(call):
                return call
        # The script computed the call, or the item spells it as a list of words.
        return next((call for call in running if call.name in ("exec", ran.name)), None)

    def _usage(self, info: dict[str, Any]) -> Iterator[TokenUsage]:
        totals, before = object_at(info, "total_token_usage"), self._totals
        last = object_at(info, "last_token_usage")
        if not (totals or last) or (totals and totals == before):
            return
        self._totals = totals
        so_far = [tokens_at(totals, key) for key in _TOKENS]
        added = [max(tokens_at(totals, key) - tokens_at(before, key), 0) for key in _TOKENS]
        counts = [tokens_at(last, key) for key in _TOKENS] if last else added
        identity = f"{self._origin} {so_far if any(so_far) else self._time} {counts}"
        response = identity, self._time, self._model
        whole_input, output, read, written = counts
        yield TokenUsage(
            CODEX, self._session, *response, whole_input, output, read, written, thread=self._thread
        )


def _name(payload: dict[str, Any]) -> str:
    """The name under which the hook records the tool."""
    namespace, name = text_at(payload, "namespace"), text_at(payload, "name") or "local_shell"
    if namespace.startswith("mcp__"):
        return f"{namespace.rstrip('_')}__{name.lstrip('_')}"
    return name if namespace == "functions" else with_namespace_apart(namespace + name)


def _input(payload: dict[str, Any]) -> Any:
    match payload:
        case {"name": "apply_patch", "input": str(patch)}:
            return {"command": patch}
        case {"arguments": str(text)}:
            try:
                return json.loads(text or "{}")
            except (ValueError, RecursionError):
                return text
    return payload.get("arguments") or payload.get("input") or payload.get("action")


def _command(call: TranscriptCall) -> Any:
    return call.input.get("command") if isinstance(call.input, dict) else None


def _is_shell_patch(call: TranscriptCall) -> bool:
    """Codex applies such a patch itself, so its item tells of a patch and not of a command."""
    return call.name in ("Bash", "shell") and split_patch_command(str(_command(call))) is not None


def _outcome(output: Any) -> Outcome:
    blocks = output if isinstance(output, list) else [output]
    text = "\n".join(first_text([block]) or first_text(block) for block in blocks[:3])
    if not text.startswith(_RAN) and _NEVER_RAN.search(text):
        return Outcome.BLOCKED
    exit_code = _EXIT_CODE.search(text)
    failed = text.startswith("Script failed") or (exit_code and exit_code[1] != "0")
    return Outcome.ERROR if failed else Outcome.OK
