"""An admin's routes for tokens."""

from datetime import datetime, timedelta
from typing import Annotated

from fastapi import APIRouter

from tierwatch.api.base import Page
from tierwatch.api.tokens import CreatedToken, ListedToken, Machine, NewToken
from tierwatch.durations import parse_duration
from tierwatch_collector.api.callers import needs
from tierwatch_collector.auth.access import Permission
from tierwatch_collector.auth.caller import Caller
from tierwatch_collector.auth.token_uses import TokenUses
from tierwatch_collector.auth.tokens import Tokens
from tierwatch_collector.common.clock import now
from tierwatch_collector.common.errors import Invalid

Admin = Annotated[Caller, needs(Permission.ADMINISTER)]
# A machine that has been quiet for this long is taken to be retired.
_FORGET_AFTER = timedelta(days=90)


def token_routes(tokens: Tokens, uses: TokenUses) -> APIRouter:
    router = APIRouter(prefix="/api/v1/tokens", tags=["Tokens"])

    @router.get("")
    def list_tokens(_: Admin) -> Page[ListedToken]:
        """Every token that is not revoked, the newest first."""
        last_used = {token_id: time for (token_id, _), time in uses.latest()}
        return Page(
            items=[
                ListedToken(
                    **dict(token),
                    expired=token.has_expired,
                    last_used_at=last_used.get(token.id),
                )
                for token in reversed(tokens.unrevoked())
            ]
        )

    @router.post("")
    def create_token(request: NewToken, caller: Admin) -> CreatedToken:
        return tokens.create(request, caller.name)

    @router.post("/{token_id}/revoke")
    def revoke_token(token_id: str, caller: Admin) -> dict[str, str]:
        tokens.revoke([token_id], caller.name)
        return {}

    @router.get("/machines")
    def list_machines(_: Admin, quiet_for: str = "4d") -> Page[Machine]:
        """The machines that used an `agent` token in the last 90 days, the longest quiet first."""
        try:
            limit = parse_duration(quiet_for)
        except ValueError as error:
            raise Invalid(f"quiet_for: {error}") from error
        of_agents = {token.id: token for token in tokens.unrevoked() if token.role == "agent"}
        # A machine that changed to a new token for the same agent and person has not stopped.
        seen: dict[tuple[str, str, str], datetime] = {}
        for (token_id, name), time in uses.latest():
            if (token := of_agents.get(token_id)) and now() - time < _FORGET_AFTER:
                seen[name, token.agent or token.name, token.user] = time
        machines = [
            Machine(name=name, agent=agent, user=user, last_seen_at=at, stopped=now() - at > limit)
            for (name, agent, user), at in seen.items()
        ]
        return Page(items=sorted(machines, key=lambda machine: machine.last_seen_at))

    return router
