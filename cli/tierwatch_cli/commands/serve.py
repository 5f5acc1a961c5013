"""`tierwatch serve`."""

from pathlib import Path
from typing import Annotated

import typer

from tierwatch_cli.errors import BadInput
from tierwatch_cli.options import DEFAULT_DATA, Data, PolicyFile, port_option
from tierwatch_cli.server.ownership import make_output_private, sign_in_link
from tierwatch_cli.server.running import run_server
from tierwatch_cli.server.settings import ServerRole, ServerSettings
from tierwatch_collector.receivers.limits import MAX_BODY_MIB, MIN_BODY_MIB
from tierwatch_collector.sign_in.settings import load_sign_in


def serve(
    data: Data = DEFAULT_DATA,
    policy: PolicyFile = None,
    host: Annotated[
        str, typer.Option(help="Any address but loopback needs tokens for everything.")
    ] = ServerSettings.host,
    require_tokens: Annotated[
        bool,
        typer.Option(
            "--require-tokens",
            envvar="TIERWATCH_REQUIRE_TOKENS",
            help="Need a named token for everything: for a shared host, or behind a proxy.",
        ),
    ] = False,
    sign_in: Annotated[
        Path | None,
        typer.Option(
            envvar="TIERWATCH_SIGN_IN",
            metavar="FILE",
            help="Names an OpenID Connect provider, and the role of each of its groups.",
        ),
    ] = None,
    port: Annotated[int, port_option("OTLP over HTTP, and the API.")] = ServerSettings.port,
    grpc_port: Annotated[int, port_option("OTLP over gRPC.")] = ServerSettings.grpc_port,
    dashboard_port: Annotated[int, port_option("The dashboard.")] = 8501,
    dashboard: Annotated[bool, typer.Option(help="Whether to start the dashboard.")] = True,
    clickhouse: Annotated[
        str | None,
        typer.Option(
            envvar="TIERWATCH_CLICKHOUSE",
            metavar="URL",
            help="A server to use, not the embedded store. Give a URL that holds a password in "
            "TIERWATCH_CLICKHOUSE: other users can read a command line.",
        ),
    ] = None,
    role: Annotated[
        ServerRole, typer.Option(help="Many may ingest. Only one may control.")
    ] = ServerRole.ALL,
    max_body_mib: Annotated[
        int,
        typer.Option(
            envvar="TIERWATCH_MAX_BODY_MIB",
            min=MIN_BODY_MIB,
            max=MAX_BODY_MIB,
            help="The largest request, also once decompressed.",
        ),
    ] = ServerSettings.max_body_mib,
) -> None:
    """Run the collector, the gate, the alert rules and the dashboard."""
    if role is not ServerRole.ALL and not clickhouse:
        raise BadInput(
            f"--role {role} shares a ClickHouse server with other processes: give --clickhouse"
        )
    settings = ServerSettings(
        data,
        policy,
        host,
        port,
        grpc_port,
        dashboard_port if dashboard else None,
        clickhouse,
        role,
        require_tokens,
        load_sign_in(sign_in) if sign_in else None,
        max_body_mib=max_body_mib,
    )
    run_server(settings, lambda: print_addresses(settings))


def print_addresses(settings: ServerSettings) -> None:
    lines = [f"OTLP/HTTP and API  {settings.url(settings.port)}"]
    if settings.ingests:
        lines.append(f"OTLP/gRPC          {settings.address(settings.grpc_port)}")
    if settings.controls and settings.dashboard_port is not None:
        link = settings.dashboard_url
        if settings.trusts_loopback and not settings.sign_in:
            hint = f"{link} (`tierwatch dashboard` prints a link that signs you in)"
            link = sign_in_link(settings) if make_output_private() else hint
        lines.append(f"Dashboard          {link}")
    print("\n".join(lines), flush=True)
