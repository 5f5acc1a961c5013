"""Route dependencies that check a caller's permission, and say who the caller is."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request
from fastapi.security import HTTPBearer

from tierwatch_collector.auth.access import Access, Permission
from tierwatch_collector.auth.caller import Caller
from tierwatch_collector.store.call_feed import CallFeed

# This exists only so that the OpenAPI document shows how to authenticate.
_BEARER = HTTPBearer(auto_error=False)


def needs(permission: Permission) -> Any:
    async def caller(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Caller:
        access: Access = request.app.state.access
        return access.check(request.headers, permission)

    return Depends(caller)


def reads_calls(permission: Permission = Permission.READ) -> Any:
    """Like `needs`, and then waits on the watermark, so that the route sees every span's call."""

    def reader(request: Request, caller: Annotated[Caller, needs(permission)]) -> Caller:
        feed: CallFeed = request.app.state.feed
        feed.wait()
        return caller

    return Depends(reader)


def reading_router(tag: str) -> APIRouter:
    """A router for routes that read calls, or what is derived from calls."""
    return APIRouter(prefix="/api/v1", tags=[tag], dependencies=[reads_calls()])


Reporter = Annotated[Caller, needs(Permission.REPORT)]
Requester = Annotated[Caller, needs(Permission.REQUEST)]
Follower = Annotated[Caller, needs(Permission.FOLLOW)]
Decider = Annotated[Caller, needs(Permission.DECIDE)]
