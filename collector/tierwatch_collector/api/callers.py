"""Route parameters that let in only those with a permission, and say who they are."""

from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from tierwatch_collector.auth.access import Access, Caller, Permission

# Only so that the OpenAPI document shows how to authenticate.
_BEARER = HTTPBearer(auto_error=False)


def needs(permission: Permission) -> Any:
    async def caller(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Caller:
        access: Access = request.app.state.access
        return access.check(request.headers, permission)

    return Depends(caller)


Reporter = Annotated[Caller, needs(Permission.REPORT)]
Requester = Annotated[Caller, needs(Permission.REQUEST)]
Follower = Annotated[Caller, needs(Permission.FOLLOW)]
Decider = Annotated[Caller, needs(Permission.DECIDE)]
