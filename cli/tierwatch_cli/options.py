"""Options that many commands share."""

import os
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import typer

from tierwatch.api.logins import saved_login
from tierwatch.api.transport import DEFAULT_URL as DEFAULT_URL
from tierwatch.api.transport import Transport
from tierwatch.vocabulary import Mode
from tierwatch_cli.errors import BadInput

DEFAULT_DATA = Path("tierwatch-data")

Url = Annotated[
    str,
    typer.Option("--url", envvar="TIERWATCH_ENDPOINT", metavar="URL", help="The server's address."),
]
Token = Annotated[
    str | None,
    typer.Option(
        "--token", envvar="TIERWATCH_TOKEN", metavar="TOKEN", help="From `tierwatch token create`."
    ),
]
ModeOption = Annotated[Mode, typer.Option(envvar="TIERWATCH_MODE", case_sensitive=False)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Note = Annotated[str, typer.Option(metavar="TEXT", help="Goes on record with your name.")]
PolicyFile = Annotated[
    Path | None,
    typer.Option("--policy", envvar="TIERWATCH_POLICY", metavar="FILE", help="A policy file."),
]
Data = Annotated[
    Path,
    typer.Option(
        "--data", envvar="TIERWATCH_DATA", metavar="DIR", help="The server's data folder."
    ),
]


def policy_path(*given: Path | None) -> Path:
    """The first path that is given, or else `policy.yaml`."""
    return next(filter(None, given), Path("policy.yaml"))


def whole_path(folder: Path | None) -> str:
    """The folder may be another machine's, so it need not exist, and links are not followed."""
    if folder is None or PureWindowsPath(folder).drive:
        return str(folder or "")
    return os.path.normpath(folder.absolute())


def port_option(help: str) -> Any:
    return typer.Option(min=1, max=65_535, metavar="PORT", help=help)


def connect(url: str, token: str | None, timeout: float = 60.0) -> Transport:
    """If `token` is None, it uses the session from `tierwatch login`, if there is one."""
    try:
        return Transport(url, saved_login(url).session if token is None else token, timeout)
    except ValueError as error:
        raise BadInput(str(error)) from error
