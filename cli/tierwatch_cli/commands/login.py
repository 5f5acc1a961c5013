"""`tierwatch login` and `logout`."""

import re
import secrets
import socket
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import typer

from tierwatch.api.logins import save_login, saved_login
from tierwatch.api.sign_in import HookTokens, ThisMachine
from tierwatch.api.transport import ApiError
from tierwatch.export.folders import spool_root
from tierwatch_cli.api import client
from tierwatch_cli.browser_sign_in import sign_in
from tierwatch_cli.errors import Failed
from tierwatch_cli.options import DEFAULT_URL, Url, connect
from tierwatch_cli.output import print_line


def login(
    url: Url = DEFAULT_URL,
    hooks: Annotated[
        bool,
        typer.Option("--hooks", help="Also give this machine's hooks tokens that report as you."),
    ] = False,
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
    until = _local(session.expires_at)
    print_line(f"Signed in as {session.name}, with the role {session.role}, until {until}.")
    if hooks:
        _get_hook_tokens(url)


def logout(
    url: Url = DEFAULT_URL,
    hooks: Annotated[
        bool, typer.Option("--hooks", help="Also revoke the tokens of this machine's hooks.")
    ] = False,
) -> None:
    """End the session that `tierwatch login` began, here and on the server."""
    url = connect(url, "").url
    saved = saved_login(url)
    if hooks and saved.hook_tokens:
        if not saved.session:
            raise Failed("to revoke the hooks' tokens, run `tierwatch login` first")
        machine = ThisMachine(name=saved.machine).model_dump()
        connect(url, saved.session).json("POST", "/api/v1/sign-in/hook-tokens/revoke", machine)
        save_login(url, saved := saved._replace(machine="", hook_tokens={}))
        print_line("The hooks' tokens are revoked.")
    _end(url, saved.session)
    save_login(url, saved._replace(session=""))
    print_line("Signed out." if saved.session else f"You were not signed in to {url}.")


def _get_hook_tokens(url: str) -> None:
    saved = saved_login(url)
    # The name is saved, because a laptop's host name may change with its network.
    machine = saved.machine or _new_machine_name()
    issued = client(url, saved.session).post(
        HookTokens, "sign-in/hook-tokens", ThisMachine(name=machine)
    )
    # Each token has its own spool, and spans that wait under the old token must still be sent.
    for agent in saved.hook_tokens.keys() & issued.by_agent.keys():
        old, new = (spool_root(url, each[agent]) for each in (saved.hook_tokens, issued.by_agent))
        for suffix in ("", ".hook"):
            with suppress(FileNotFoundError):
                old.with_suffix(suffix).rename(new.with_suffix(suffix))
    save_login(url, saved._replace(machine=machine, hook_tokens=issued.by_agent))
    agents = " and ".join(issued.by_agent)
    print_line(f"The hooks of {agents} report as you until {_local(issued.expires_at)}.")


def _new_machine_name() -> str:
    """It has a random end, so that two machines with one host name keep their own tokens."""
    host = re.sub(r"[^A-Za-z0-9_-]", "", socket.gethostname().partition(".")[0])
    return f"{host[:40]}-{secrets.token_hex(2)}"


def _end(url: str, session: str) -> None:
    try:
        if session:
            client(url, session).sign_out()
    except ApiError as error:
        # A server that does not know the session has nothing to end.
        if error.status not in (401, 404):
            raise


def _local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"
