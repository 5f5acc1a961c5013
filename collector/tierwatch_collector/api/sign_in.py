"""Signing in and out. These routes take no cookie, so no other site can use a person's session."""

from fastapi import APIRouter, Request

from tierwatch.api.sign_in import NewSession, SignInAnswer, SignInRequest, StartedSignIn
from tierwatch_collector.auth.access import bearer_token
from tierwatch_collector.common.errors import NotFound
from tierwatch_collector.sign_in.service import SignIn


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

    return router
