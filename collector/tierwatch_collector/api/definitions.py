"""What MCP servers say their tools are."""

from typing import Annotated

from fastapi import APIRouter, Query

from tierwatch.api.base import Page
from tierwatch.api.definitions import Definition, DefinitionChange, Listing
from tierwatch_collector.api.callers import Reporter, needs
from tierwatch_collector.api.filters import MemoryQuery, Text
from tierwatch_collector.auth.access import Permission
from tierwatch_collector.control import Control


class DefinitionQuery(MemoryQuery):
    server_id: Text | None = None
    tool_name: Text | None = None
    change: DefinitionChange | None = None


def definition_routes(control: Control) -> APIRouter:
    router = APIRouter(prefix="/api/v1/definitions", tags=["Tool definitions"])

    @router.post("")
    def report_listing(listing: Listing, caller: Reporter) -> dict[str, str]:
        listing.agent = caller.agent or listing.agent
        control.definitions.record(listing, control.policies.current, vouched=bool(caller.agent))
        return {}

    @router.get("", dependencies=[needs(Permission.READ)])
    def definitions(query: Annotated[DefinitionQuery, Query()]) -> Page[Definition]:
        """Each tool's latest, the newest first."""
        return query.page(control.definitions.latest(), "tool_name")

    return router
