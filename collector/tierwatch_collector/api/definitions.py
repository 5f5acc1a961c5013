"""What MCP servers say their tools are."""

from typing import Annotated

from fastapi import APIRouter, Query

from tierwatch.api.base import Page
from tierwatch.api.definitions import Definition, DefinitionChange, Listing
from tierwatch_collector.api.callers import Reporter, needs
from tierwatch_collector.approvals.tool_definitions import DefinitionStore
from tierwatch_collector.auth.access import Permission
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.store.filters import MemoryQuery, Text


class DefinitionQuery(MemoryQuery):
    server_id: Text | None = None
    tool_name: Text | None = None
    change: DefinitionChange | None = None


def definition_routes(definitions: DefinitionStore, policies: PolicySource) -> APIRouter:
    router = APIRouter(prefix="/api/v1/definitions", tags=["Tool definitions"])

    @router.post("")
    def report_listing(listing: Listing, caller: Reporter) -> dict[str, str]:
        listing.agent = caller.agent or listing.agent
        definitions.record(listing, policies.current, authenticated=bool(caller.agent))
        return {}

    @router.get("", dependencies=[needs(Permission.READ)])
    def list_definitions(query: Annotated[DefinitionQuery, Query()]) -> Page[Definition]:
        """The latest definition of each tool, the newest first."""
        return query.page(definitions.latest(), "tool_name")

    return router
