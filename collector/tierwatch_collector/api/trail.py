"""The audit trail, for `tierwatch verify` or a checker of the auditor's own."""

from fastapi import APIRouter

from tierwatch.api.base import Page
from tierwatch.api.trail import TrailLine
from tierwatch_collector.api.callers import needs
from tierwatch_collector.audit.export import TrailExport
from tierwatch_collector.auth.access import Permission
from tierwatch_collector.auth.tokens import Tokens


def trail_routes(export: TrailExport, tokens: Tokens) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Audit trail"])

    @router.get("/trail", dependencies=[needs(Permission.READ)], response_model_exclude_unset=True)
    def trail(cursor: str | None = None) -> Page[TrailLine]:
        """The T3+ calls, then the ledger. Follow `next_cursor` to the end, past any empty page."""
        # A token that was just made in the server's shell may already have signed a decision.
        tokens.synchronise()
        return export.page(cursor)

    return router
