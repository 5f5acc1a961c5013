"""For the commands that record another program's calls through the library."""

import logging
from typing import Annotated, Unpack

import typer

from tierwatch.library.runtime import configure
from tierwatch.library.settings import Options
from tierwatch.policy.document import PolicyError
from tierwatch_cli.errors import BadInput

Agent = Annotated[
    str, typer.Option(envvar="TIERWATCH_AGENT", metavar="NAME", help="Whose calls these are.")
]
RunId = Annotated[
    str,
    typer.Option(
        "--run", envvar="TIERWATCH_RUN", metavar="ID", help="The run that they belong to."
    ),
]
User = Annotated[
    str,
    typer.Option(
        envvar="TIERWATCH_USER",
        metavar="NAME",
        help="The person whom the run serves. By default, your login name.",
    ),
]


def start_recording(**options: Unpack[Options]) -> None:
    # The other program shares our standard error, so each line says whose it is.
    logging.basicConfig(format="tierwatch: %(message)s")
    try:
        configure(**options)
    except PolicyError:
        raise
    except ValueError as error:
        raise BadInput(str(error)) from error
