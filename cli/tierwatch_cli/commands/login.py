"""`tierwatch login` and `logout`."""

from typing import Annotated

import typer

from tierwatch.api.logins import save_login, saved_login
from tierwatch.api.transport import ApiError
from tierwatch_cli.api import client
from tierwatch_cli.browser_sign_in import sign_in
from tierwatch_cli.errors import Failed
from tierwatch_cli.options import DEFAULT_URL, Url
from tierwatch_cli.output import print_line


def login(
    url: Url = DEFAULT_URL,
    decide: Annotated[
        bool,
        typer.Option(
            "--decide",
            help="Let commands approve and change things too. An agent that runs as you could "
            "then do the same.",
        ),
    ] = False,
    browser: Annotated[bool, typer.Option(help="Whether to open the link for you.")] = True,
    port: Annotated[
        int | None,
        typer.Option(
            min=1024, max=65_535, metavar="PORT", help="Wait for the browser here, as for `ssh -L`."
        ),
    ] = None,
) -> None:
    """Sign in with your company account, so that your commands need no token."""
    server = client(url, "")
    url = server.transport.url
    try:
        session = sign_in(server, read_only=not decide, port=port or 0, open_browser=browser)
    except ApiError as error:
        raise Failed(error.message) from error
    earlier = saved_login(url)
    save_login(url, earlier._replace(session=session.token))
    _end(url, earlier.session)
    until = session.expires_at.astimezone().strftime("%Y-%m-%d %H:%M %Z")
    print_line(f"Signed in as {session.name}, with the role {session.role}, until {until}.")


def logout(url: Url = DEFAULT_URL) -> None:
    """End the session that `tierwatch login` began, here and on the server."""
    url = client(url, None).transport.url
    saved = saved_login(url)
    _end(url, saved.session)
    save_login(url, saved._replace(session=""))
    print_line("Signed out." if saved.session else f"You were not signed in to {url}.")


def _end(url: str, session: str) -> None:
    try:
        if session:
            client(url, session).sign_out()
    except ApiError as error:
        # A server that does not know the session has nothing to end.
        if error.status not in (401, 404):
            raise
