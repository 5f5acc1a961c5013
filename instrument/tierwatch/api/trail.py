"""The audit trail as it is exported, and what checking it finds. See docs/audit-trail.md."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from tierwatch.api.base import Model

Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63, strict=True)]


class Checkpoint(Model):
    """The ledger's last entry at some moment. A copy kept elsewhere proves the chain up to it."""

    position: int
    hash: str


class TrailEntry(Model):
    model_config = ConfigDict(extra="forbid")

    position: Int64
    time: Int64
    """Microseconds since 1970."""
    kind: str
    subject: str
    actor: str
    body: str
    """JSON, as the text that was hashed."""
    previous_hash: str
    hash: str


class TrailLine(Model):
    """A line sets one field. The format comes first, then the calls, the entries and the end."""

    model_config = ConfigDict(extra="forbid")

    format: str | None = None
    call: dict[str, Any] | None = None
    """The stored columns that are not empty. A later line for a call replaces an earlier one."""
    entry: TrailEntry | None = None
    end: Checkpoint | None = None


class Fault(Model):
    kind: Literal["edited", "removed", "inserted", "reordered", "cut", "early_expiry"]
    message: str
    position: int | None = None
    """The entry at fault, or the one that entered the call."""
    call: str | None = None
    """`time/trace_id/span_id`."""


class Expiry(Model):
    position: int
    time: datetime
    before: datetime


class Verification(Model):
    ok: bool
    fault: Fault | None
    """The first fault that was found."""
    head: Checkpoint
    """The last entry that is sound."""
    calls: int
    expired_calls: int
    expiries: list[Expiry]
    checkpoints: int
