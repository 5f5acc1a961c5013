"""Route dependencies that check a caller's permission, and say who the caller is.

With `teams` in the policy, a route chooses one of three:

    database: ScopedDatabase   Its queries see only the caller's rows.
    scope: Reader              It checks each record in memory against the caller's scope.
    needs(Permission.READ)     It covers every team, and is refused to all who see only some.
"""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from tierwatch_collector.auth.access import Access, Permission
from tierwatch_collector.auth.caller import Caller
from tierwatch_collector.auth.scope import Scope
from tierwatch_collector.store.call_feed import CallFeed
from tierwatch_collector.store.database import Database

# This exists only so that the OpenAPI document shows how to authenticate.
_BEARER = HTTPBearer(auto_error=False)


def scoped(permission: Permission) -> Any:
    """Gives the caller's `Scope`. The route must apply it to all that it shows or changes."""

    async def scope(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Scope:
        access: Access = request.app.state.access
        scope_of: Callable[[Caller], Scope] = request.app.state.scope_of
        return scope_of(access.check(request.headers, permission))

    return Depends(scope)


def needs(permission: Permission) -> Any:
    """Gives the `Caller`, and refuses one who does not see every team."""

    async def caller(scope: Annotated[Scope, scoped(permission)]) -> Caller:
        scope.require_all()
        return scope.caller

    return Depends(caller)


def scoped_database(scope_dependency: Any, *, waits: bool = True) -> Any:
    """Gives the caller's rows. It waits on the watermark, so that every span's call is there."""

    def database(request: Request, scope: Annotated[Scope, scope_dependency]) -> Database:
        if waits:
            feed: CallFeed = request.app.state.feed
            feed.wait()
        return scope.restrict(request.app.state.database)

    return Depends(database)


# FastAPI runs each of these objects once in a request, however many parameters use it.
READS, DECIDES = scoped(Permission.READ), scoped(Permission.DECIDE)

Reader = Annotated[Scope, READS]
Reporter = Annotated[Scope, scoped(Permission.REPORT)]
Requester = Annotated[Scope, scoped(Permission.REQUEST)]
Follower = Annotated[Scope, scoped(Permission.FOLLOW)]
TeamDecider = Annotated[Scope, DECIDES]
Decider = Annotated[Caller, needs(Permission.DECIDE)]
ScopedDatabase = Annotated[Database, scoped_database(READS)]
# This does not wait for new spans to become calls.
ScopedDatabaseNow = Annotated[Database, scoped_database(READS, waits=False)]
