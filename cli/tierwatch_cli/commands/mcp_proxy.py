"""`tierwatch mcp-proxy`."""

import asyncio
import re
import socket
from importlib.util import find_spec
from typing import Annotated
from urllib.parse import urlsplit

import typer

from tierwatch.api.definitions import SERVER_ID
from tierwatch.decision.login import login_name
from tierwatch.proxy.stdio import serve_child
from tierwatch.proxy.upstream import Identity, Upstream
from tierwatch.vocabulary import Mode
from tierwatch_cli.errors import BadInput, Failed
from tierwatch_cli.options import DEFAULT_URL, ModeOption, PolicyFile, Token, Url
from tierwatch_cli.output import print_error
from tierwatch_cli.recording import Agent, RunId, User, start_recording

_HEADER = re.compile(r"([\w-]+):[ \t]*([ -~]*)", re.ASCII)


def mcp_proxy(
    server_id: Annotated[
        str, typer.Option(metavar="ID", help="Names the tools: mcp.ID.<tool>.", show_default=False)
    ],
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- COMMAND...", help="Starts a stdio server.")
    ] = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="A streamable HTTP server, instead.")
    ] = None,
    listen: Annotated[
        int | None,
        typer.Option(
            min=0, max=65_535, metavar="PORT", help="Serve --upstream on loopback, not on stdio."
        ),
    ] = None,
    header: Annotated[
        list[str] | None,
        typer.Option(metavar="'NAME: VALUE'", help="Sent to --upstream. May be repeated."),
    ] = None,
    upstream_token: Annotated[
        str | None,
        typer.Option(
            envvar="TIERWATCH_UPSTREAM_TOKEN",
            metavar="TOKEN",
            help="A bearer token for --upstream.",
        ),
    ] = None,
    mode: ModeOption = Mode.OBSERVE,
    approval_timeout: Annotated[
        float,
        typer.Option(
            envvar="TIERWATCH_APPROVAL_TIMEOUT",
            min=0,
            metavar="SECONDS",
            help="How long a call waits for a person.",
        ),
    ] = 0,
    agent: Agent = "",
    run: RunId = "",
    user: User = "",
    policy: PolicyFile = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Proxy an MCP server: check and record its tool calls, and pass the rest through."""
    if not re.fullmatch(SERVER_ID, server_id):
        raise BadInput("--server-id takes up to 64 letters, digits, - and _, such as github")
    if bool(command) == bool(upstream):
        raise BadInput("give either the server's command after --, or its address with --upstream")
    if command and (listen is not None or header):
        raise BadInput("--listen and --header go with --upstream")
    headers = _headers(header or [], upstream_token)
    start_recording(
        agent=agent or f"{server_id}-client",
        endpoint=url,
        token=token,
        policy=policy,
        mode=mode,
        approval_timeout=approval_timeout,
    )
    # Whoever starts a stdio proxy is its client. One that listens may serve anybody.
    login = login_name() if listen is None else ""
    server = Upstream(server_id, Identity(agent, run, user.strip(), login))
    try:
        if upstream:
            raise typer.Exit(_before_http(server, upstream, headers, listen))
        raise typer.Exit(asyncio.run(serve_child(server, command or [])))
    finally:
        server.close()


def _headers(given: list[str], token: str | None) -> dict[str, str]:
    lines = [*given, f"Authorization: Bearer {token}"] if token else given
    matches = [_HEADER.fullmatch(line.strip()) for line in lines]
    if not all(matches):
        raise BadInput("a header is written 'Name: value', in ASCII and on one line")
    return {match[1]: match[2] for match in matches if match}


def _before_http(server: Upstream, url: str, headers: dict[str, str], port: int | None) -> int:
    if (address := urlsplit(url)).scheme not in ("http", "https") or not address.hostname:
        raise BadInput("--upstream takes an address such as https://mcp.example.com/mcp")
    if not find_spec("mcp"):
        raise Failed('--upstream needs the proxy extra: pip install "tierwatch[proxy]"')
    from tierwatch.proxy.connection import http_client

    client = http_client(headers)
    if port is None:
        from tierwatch.proxy.bridge import serve_bridge

        return asyncio.run(serve_bridge(server, url, client))
    from tierwatch.proxy.listener import HOST, PATH, serve_http

    with socket.create_server((HOST, port)) as listening:
        print_error(f"listening on http://{HOST}:{listening.getsockname()[1]}{PATH}")
        asyncio.run(serve_http(server, url, client, listening))
    return 0
