"""Signing in and out. These routes take no cookie, so no other site can use a person's session."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request

from tierwatch.api.sign_in import (
    HookTokens,
    NewSession,
    SignInAnswer,
    SignInRequest,
    StartedSignIn,
    ThisMachine,
)
from tierwatch_collector.auth.access import Access, bearer_token
from tierwatch_collector.common.errors import Forbidden, NotFound, Unauthenticated
from tierwatch_collector.sign_in.service import SignIn


def _signed_in_address(request: Request) -> str:
    access: Access = request.app.state.access
    caller = access.identify(request.headers)
    if not caller.email:
        refusal = Forbidden if caller.role else Unauthenticated
        raise refusal("this needs a person's session: see `tierwatch login`")
    return caller.email


_Person = Annotated[str, Depends(_signed_in_address)]


def sign_in_routes(configured: SignIn | None) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Sign-in"])

    def sign_in() -> SignIn:
        if configured is None:
            raise NotFound("this server has no identity provider, and takes only tokens")
        return configured

    @router.post("/sign-in/start")
    def start(request: SignInRequest) -> StartedSignIn:
        return sign_in().attempts.start(request)

    @router.post("/sign-in/finish")
    def finish(answer: SignInAnswer) -> NewSession:
        """Trades the code that the provider gave the browser for a session."""
        return sign_in().attempts.finish(answer)

    @router.post("/sign-out", status_code=204)
    def sign_out(request: Request) -> None:
        """Ends the session that is sent as the bearer token."""
        sign_in().sessions.sign_out(bearer_token(request.headers))

    @router.post("/sign-in/hook-tokens")
    def issue_hook_tokens(machine: ThisMachine, email: _Person) -> HookTokens:
        """Tokens with the role `agent`, bound to the person. They replace this machine's last."""
        return sign_in().hook_tokens.issue(email, machine.name)

    @router.post("/sign-in/hook-tokens/revoke", status_code=204)
    def revoke_hook_tokens(machine: ThisMachine, email: _Person) -> None:
        sign_in().hook_tokens.revoke(email, machine.name)

    return router
