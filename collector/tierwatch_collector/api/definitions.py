"""What MCP servers say their tools are."""

from typing import Annotated

from fastapi import APIRouter, Query

from tierwatch.api.base import Page
from tierwatch.api.definitions import Definition, DefinitionChange, Listing
from tierwatch_collector.api.callers import Reader, Reporter
from tierwatch_collector.approvals.tool_definitions import DefinitionStore
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.store.filters import MemoryQuery, Text


class DefinitionQuery(MemoryQuery):
    server_id: Text | None = None
    tool_name: Text | None = None
    change: DefinitionChange | None = None


def definition_routes(definitions: DefinitionStore, policies: PolicySource) -> APIRouter:
    router = APIRouter(prefix="/api/v1/definitions", tags=["Tool definitions"])

    @router.post("")
    def report_listing(listing: Listing, scope: Reporter) -> dict[str, str]:
        listing.agent = scope.caller.agent or listing.agent
        scope.require_speaker(listing.agent)
        definitions.record(listing, policies.current, authenticated=bool(scope.caller.agent))
        return {}

    @router.get("")
    def list_definitions(
        query: Annotated[DefinitionQuery, Query()], scope: Reader
    ) -> Page[Definition]:
        """The latest definition of each tool, the newest first."""
        return query.page(definitions.latest(scope), "tool_name")

    return router
