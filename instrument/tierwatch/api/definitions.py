"""What MCP servers say their tools are."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from tierwatch.api.base import Model

# An id has no dot, so that `mcp.<server>.<tool>` can be read in only one way.
SERVER_ID = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"
MAX_TOOLS_IN_A_REPORT = 200

_Id = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]


class DefinitionChange(StrEnum):
    FIRST_LISTING = "first_listing"
    ADDED = "added"
    CHANGED = "changed"


class ListedTool(Model):
    name: Annotated[str, StringConstraints(min_length=1)]
    digest: _Id
    """The digest of the definition before it was redacted."""
    definition: dict[str, Any]


class Listing(Model):
    """All or part of one answer to `tools/list`."""

    server_id: Annotated[str, StringConstraints(pattern=SERVER_ID)]
    listing_id: _Id
    """The same for every part and page of one listing."""
    agent: Annotated[str, StringConstraints(min_length=1, max_length=1_000)]
    tools: Annotated[list[ListedTool], Field(max_length=MAX_TOOLS_IN_A_REPORT)]


class Definition(Model):
    tool_name: str
    server_id: str
    digest: str
    definition: dict[str, Any]
    """Redacted. The MCP server wrote it, so show it only as plain text."""
    change: DefinitionChange
    previous_digest: str = ""
    previous_definition: dict[str, Any] | None = None
    listing_id: str
    agent: str
    """Who reported it first."""
    seen_at: datetime
