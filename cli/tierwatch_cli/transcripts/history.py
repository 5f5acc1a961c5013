"""All the calls and token usage in a set of transcripts, each counted once.

A resumed or forked session starts with a copy of earlier lines, and a subagent's lines may be both
in its own file and in its parent's. The first copy of a call that has an outcome is the one kept.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tierwatch_cli.output import count
from tierwatch_cli.transcripts import claude_code, codex
from tierwatch_cli.transcripts.files import files_in, parse_line, record_after_tear
from tierwatch_cli.transcripts.records import TokenUsage, TranscriptCall

_BUFFER_BYTES = 2**20
_NO_TRANSCRIPT = "it is not a transcript of Claude Code or Codex, as plain JSON lines in UTF-8"


class History:
    """Run through `calls` first. The usage and the counts are complete only after that."""

    def __init__(self, paths: Iterable[Path], since: datetime | None = None) -> None:
        paths = list(paths)
        self.unreadable: list[OSError] = []
        self.transcripts = self.torn_lines = 0
        self._since = since or datetime.min.replace(tzinfo=UTC)
        self._usage: dict[str, TokenUsage] = {}
        self._workspaces: dict[str, str] = {}
        self._named = {path.resolve() for path in paths if path.is_file()}
        found = {file.resolve(): file.stat() for file in files_in(paths, self.unreadable)}
        self._files = {f: s for f, s in found.items() if _saved_at(s) >= self._since}
        self.has_older = len(self._files) < len(found)

    @property
    def size(self) -> int:
        return sum(status.st_size for status in self._files.values())

    @property
    def usage(self) -> list[TokenUsage]:
        recent = (each for each in self._usage.values() if each.time >= self._since)
        return [each for each in recent if each.input_tokens or each.output_tokens]

    @property
    def notes(self) -> list[str]:
        """What could not be read."""
        torn = [f"skipped {count(self.torn_lines, 'torn line')}"] if self.torn_lines else []
        return torn + [f"skipped {error.filename}: {error.strerror}" for error in self.unreadable]

    def calls(self, advance: Callable[[int], object] = int) -> Iterator[TranscriptCall]:
        """`advance` is told of the bytes that have been read, for a display of progress."""
        for call in self._each_once(self._all_copies(advance)):
            if call.time >= self._since:
                yield call
            else:
                self.has_older = True

    def _each_once(self, copies: Iterable[TranscriptCall]) -> Iterator[TranscriptCall]:
        # Only hashes are kept, so that memory does not grow with the size of the arguments.
        finished: set[int] = set()
        # A later file may have these calls' results, or the records of a script's real calls.
        waiting: dict[int, TranscriptCall] = {}
        for call in copies:
            if (key := hash(call.identity)) in finished:
                continue
            if call.ended_at is None or call.from_script:
                if key not in waiting or (call.ended_at and not waiting[key].ended_at):
                    waiting[key] = call
                continue
            for each in (key, hash(call.replaces)):
                finished.add(each)
                waiting.pop(each, None)
            yield call
        yield from waiting.values()

    def _all_copies(self, advance: Callable[[int], object]) -> Iterator[TranscriptCall]:
        def originals_first(file: Path) -> tuple[bool, float, Path]:
            return file.name.startswith("agent-"), self._files[file].st_mtime, file

        for file in sorted(self._files, key=originals_first):
            try:
                for found in self._read(file, advance):
                    if isinstance(found, TranscriptCall):
                        yield found
                    else:
                        self._note_usage(found)
            except OSError as error:
                self.unreadable.append(error)

    def _note_usage(self, usage: TokenUsage) -> None:
        """A line that was written while the response still streamed has only a part of it."""
        first = self._usage.setdefault(usage.identity, usage)
        if usage.output_tokens > first.output_tokens:
            self._usage[usage.identity] = first._replace(output_tokens=usage.output_tokens)

    def _read(
        self, file: Path, advance: Callable[[int], object]
    ) -> Iterator[TranscriptCall | TokenUsage]:
        saved_at = _saved_at(self._files[file])
        claude_reader = claude_code.ClaudeCodeReader(file.stem, saved_at, self._workspaces)
        codex_reader = codex.CodexReader(file.stem, saved_at)
        torn_before, is_transcript = self.torn_lines, False
        for record in self._records(file, advance):
            if claude_code.wrote(record):
                yield from claude_reader.read(record)
            elif codex.wrote(record):
                yield from codex_reader.read(record)
            else:
                continue
            is_transcript = True
        yield from claude_reader.unfinished()
        yield from codex_reader.unfinished()
        self.transcripts += is_transcript
        if not is_transcript:  # A folder may hold other programs' files too.
            self.torn_lines = torn_before
            if file in self._named:
                self.unreadable.append(OSError(0, _NO_TRANSCRIPT, str(file)))

    def _records(self, file: Path, advance: Callable[[int], object]) -> Iterator[dict[str, Any]]:
        with file.open("rb", buffering=_BUFFER_BYTES) as stream:
            while lines := stream.readlines(_BUFFER_BYTES):
                for line in lines:
                    if (record := parse_line(line)) is None and line.strip():
                        self.torn_lines += 1
                        record = record_after_tear(line)
                    if record:
                        yield record
                advance(sum(map(len, lines)))


def _saved_at(status: os.stat_result) -> datetime:
    return datetime.fromtimestamp(status.st_mtime, UTC)
