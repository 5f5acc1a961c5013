"""The two addresses that take a browser to the identity provider and back.

The dashboard only carries messages. The API talks to the provider, and decides who the person is.
"""

from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlencode

from markupsafe import Markup
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from tierwatch.api.sign_in import (
    ATTEMPT_SECONDS,
    CALLBACK_PATH,
    NewSession,
    SignInAnswer,
    SignInRequest,
    StartedSignIn,
    loopback_port_in,
)
from tierwatch.api.transport import ApiError, TransportError
from tierwatch_dashboard.cookies import SESSION, cookie_name, public_url, set_cookie
from tierwatch_dashboard.markup import tag
from tierwatch_dashboard.session import client_for, explain

# A browser drops a cookie of over 4 KB.
_LONGEST_PAGE = 1_000
_PAGE = Markup("""<!doctype html><html lang="en"><title>Not signed in · tierwatch</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<body style="font: 1rem/1.5 system-ui; max-width: 34rem; margin: 15vh auto; padding: 0 1rem">
<h1>Not signed in</h1><p style="overflow-wrap: anywhere">{}</p><p>{}</p></body></html>""")


def _start(request: Request) -> Response:
    """`next` is the page to come back to, such as `approvals?approval=apr_1`."""
    page = request.query_params.get("next", "")[:_LONGEST_PAGE]
    try:
        started = client_for(None).post(StartedSignIn, "sign-in/start", SignInRequest())
    except TransportError as error:
        return _failure(error, page)
    response = RedirectResponse(started.url, 303)
    kept = urlencode({"attempt": started.attempt, "next": page})
    set_cookie(response, _attempt_cookie(started.state), kept, ATTEMPT_SECONDS)
    return response


def _finish(request: Request) -> Response:
    given = request.query_params
    state = given.get("state", "")
    if port := loopback_port_in(state):
        # `tierwatch login` started this sign-in, and waits on the browser's own machine.
        return RedirectResponse(f"http://127.0.0.1:{port}/?{given}", 303)
    kept = dict(parse_qsl(request.cookies.get(cookie_name(_attempt_cookie(state)), "")))
    if "attempt" not in kept:
        return _refusal("This sign-in is over, or did not start in this browser.", "", 401)
    page = kept.get("next", "")
    try:
        answer = SignInAnswer(attempt=kept["attempt"], state=state, code=given.get("code", ""))
    except ValidationError:
        said = given.get("error_description") or given.get("error", "nothing")
        return _refusal(f"The identity provider gave no code. It says: {said}", page, 401)
    try:
        session = client_for(None).post(NewSession, "sign-in/finish", answer)
    except TransportError as error:
        return _failure(error, page)
    # The page is put after our own address, so that no link can lead on to another site.
    response = RedirectResponse(f"{public_url()}/{page}", 303)
    # The cookie outlasts the session, so that its holder is told that it has expired.
    lifetime = session.expires_at - datetime.now(UTC) + timedelta(days=1)
    set_cookie(response, SESSION, session.token, int(lifetime.total_seconds()))
    set_cookie(response, _attempt_cookie(state), "", 0)
    return response


def start_url(page: str) -> str:
    return f"{public_url()}/sign-in?{urlencode({'next': page})}"


def _attempt_cookie(state: str) -> str:
    """Each attempt has its own cookie, since several tabs may be signing in."""
    return f"tierwatch_attempt_{state}"


def _failure(error: TransportError, page: str) -> Response:
    return _refusal(explain(error), page, error.status if isinstance(error, ApiError) else 503)


def _refusal(reason: str, page: str, status: int) -> Response:
    again = tag("a", "Sign in again", href=start_url(page))
    return HTMLResponse(_PAGE.format(reason, again), status)


ROUTES = Route("/sign-in", _start), Route(CALLBACK_PATH, _finish)
