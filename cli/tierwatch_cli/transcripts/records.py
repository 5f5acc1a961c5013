"""What a transcript tells of: tool calls, and the tokens of model responses."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from tierwatch.classifier import canonical_tool_name
from tierwatch.hooks.events import with_folder
from tierwatch.hooks.hosts import CLAUDE_CODE, CODEX, Host
from tierwatch.vocabulary import Outcome

PROVIDERS = {CLAUDE_CODE: "anthropic", CODEX: "openai"}
# Providers' ids are long and random. A shorter one, such as `call_1`, may be given again.
_SHORTEST_UNIQUE_ID = 20
_MOST_TOKENS = 2**31


@dataclass(slots=True)
class TranscriptCall:
    host: Host
    # A subagent's call has the session of its parent, as it has for the hook.
    session: str
    call_id: str
    time: datetime
    name: str
    input: Any
    workspace: str
    cwd: str
    outcome: Outcome = Outcome.UNKNOWN
    ended_at: datetime | None = None
    # The `identity` of this call as it was read from a script's text, if it was.
    replaces: tuple[str, ...] = ()
    # Whether the call was read from a script's text. Its `call_id` is then not the host's own.
    from_script: bool = False
    # Codex's own id for the agent or subagent that made the call.
    thread: str = ""

    @property
    def tool(self) -> str:
        return canonical_tool_name(self.name)

    @property
    def arguments(self) -> Any:
        """The arguments as the hook reports them."""
        return with_folder(self.tool, self.input, self.cwd, self.workspace)

    @property
    def identity(self) -> tuple[str, ...]:
        """What all copies of this call have in common. A fork may change its session and time."""
        when = "" if is_unique(self.call_id) else self.time.isoformat()
        return self.call_id, when, self.name, repr(self.input)


class TokenUsage(NamedTuple):
    host: Host
    session: str
    # What all copies of this response have in common.
    identity: str
    time: datetime
    model: str
    # Cached tokens included.
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cache_write_1h_tokens: int = 0
    thread: str = ""


def is_unique(given_id: str) -> bool:
    return len(given_id) >= _SHORTEST_UNIQUE_ID


def text_at(record: dict[str, Any], key: str) -> str:
    return value if isinstance(value := record.get(key), str) else ""


def object_at(record: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := record.get(key), dict) else {}


def tokens_at(record: dict[str, Any], key: str) -> int:
    return value if isinstance(value := record.get(key), int) and 0 < value < _MOST_TOKENS else 0


def time_of(record: dict[str, Any], otherwise: datetime) -> datetime:
    try:
        time = datetime.fromisoformat(text_at(record, "timestamp"))
    except ValueError:
        return otherwise
    if not 1970 < time.year < 2200:
        return otherwise
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def first_text(content: Any) -> str:
    """The start of a tool's result, which is a text or a list of blocks."""
    match content:
        case str(text) | [{"text": str(text)}, *_] | {"content": str(text)}:
            return text[:500]
    return ""
