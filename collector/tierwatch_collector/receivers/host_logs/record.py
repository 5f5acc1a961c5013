"""A coding agent's log record, and the tool call or model usage that it can describe."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from tierwatch.digests import canonical_json
from tierwatch.vocabulary import Outcome
from tierwatch_collector.common.clock import END_OF_TIME, microseconds
from tierwatch_collector.receivers.otlp.values import whole_number


@dataclass(slots=True)
class LogEvent:
    """Claude Code and Codex sometimes send numbers and booleans as text, so all is read as text."""

    attributes: dict[str, Any]
    # The time in OTLP's own fields, or zero.
    stamped_ns: int

    def text(self, *keys: str) -> str:
        """The value of the first key that has one. A list or a map is given as JSON."""
        for key in keys:
            value = self.attributes.get(key)
            if value is not None and value != "":
                return value if isinstance(value, str) else canonical_json(value)
        return ""

    def count(self, key: str) -> int:
        return max(whole_number(self.text(key)), 0)

    @property
    def outcome(self) -> Outcome:
        return Outcome.ERROR if self.text("success").lower() == "false" else Outcome.OK

    @property
    def time_ns(self) -> int:
        with suppress(ValueError):
            time = datetime.fromisoformat(self.text("event.timestamp"))
            stated = microseconds(time if time.tzinfo else time.replace(tzinfo=UTC))
            if 0 < stated < microseconds(END_OF_TIME):
                return stated * 1000
        return self.stamped_ns


@dataclass(slots=True)
class ToolEvent:
    tool: str
    call_id: str
    # None when the host did not log them.
    arguments: Any
    outcome: Outcome
    attested: bool = False
    error: str = ""
    result: str = ""


@dataclass(slots=True)
class UsageEvent:
    provider: str
    # Cached tokens included.
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cache_write_1h_tokens: int = 0
    # Dollars, or empty if the host states none that can be believed.
    cost: str = ""
