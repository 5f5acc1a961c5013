"""`tierwatch token`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tierwatch_cli.errors import BadInput, Failed
from tierwatch_cli.options import DEFAULT_DATA, Data, Json
from tierwatch_cli.output import print_error, print_json, print_line, print_table
from tierwatch_collector.auth.caller import Role
from tierwatch_collector.auth.tokens import Tokens

app = typer.Typer(help="Create, list and revoke named tokens.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="A person's name, or for an agent's token the agent's.")]


@app.command()
def create(name: Name, role: Annotated[Role, typer.Option()], data: Data = DEFAULT_DATA) -> None:
    """Print a new token. It is shown this once, and a running server accepts it at once."""
    is_new = not data.exists()
    try:
        print(Tokens(data).create(name, role))
    except ValueError as error:
        raise BadInput(str(error)) from error
    if is_new:
        print_error(
            f"created the data folder {data.absolute()}. Only a server with that folder accepts "
            "this token: if yours has another, give it with --data."
        )


@app.command("list")
def list_tokens(data: Data = DEFAULT_DATA, as_json: Json = False) -> None:
    """Show who holds a token. Exits 1 if the file of tokens is damaged."""
    tokens = _existing(data)
    holders = tokens.holders()
    if as_json:
        for holder in holders:
            print_json(asdict(holder))
    else:
        print_table(("NAME", "ROLE", "CREATED"), ((h.name, h.role, h.created_at) for h in holders))
    if damage := tokens.damage():
        raise Failed("; ".join(damage))


@app.command()
def revoke(name: Name, data: Data = DEFAULT_DATA) -> None:
    """Revoke every token of that name."""
    try:
        _existing(data).revoke(name)
    except ValueError as error:
        raise BadInput(str(error)) from error
    print_line(f"Revoked every token of {name}.")


def _existing(data: Path) -> Tokens:
    if not data.is_dir():
        raise BadInput(f"there is no data folder {data.absolute()}: give the server's with --data")
    return Tokens(data)
