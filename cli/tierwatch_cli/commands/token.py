"""`tierwatch token`."""

from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from tierwatch.api.tokens import NewToken
from tierwatch.decision.login import login_name
from tierwatch.durations import parse_duration
from tierwatch_cli.errors import BadInput, Failed
from tierwatch_cli.options import DEFAULT_DATA, Data, Json
from tierwatch_cli.output import print_error, print_json, print_line, print_table
from tierwatch_collector.auth.caller import Role
from tierwatch_collector.auth.token_file import SHELL, TokenFile
from tierwatch_collector.common.clock import now

app = typer.Typer(help="Create, list and revoke named tokens.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="A person's name, or for an agent's token the agent's.")]


@app.command()
def create(
    name: Name,
    role: Annotated[Role, typer.Option()],
    agent: Annotated[str, typer.Option(help="The agent that it reports as, if not NAME.")] = "",
    user: Annotated[str, typer.Option(help="The person whose token it is.")] = "",
    environment: Annotated[str, typer.Option(help="The environment that it reports from.")] = "",
    expires: Annotated[str, typer.Option(help="How long it works, such as 90d.")] = "",
    data: Data = DEFAULT_DATA,
) -> None:
    """Print a new token. It is shown this once, and a running server accepts it at once."""
    try:
        request = NewToken(
            name=name,
            role=role.value,
            agent=agent,
            user=user,
            environment=environment,
            expires_at=now().replace(microsecond=0) + parse_duration(expires) if expires else None,
        )
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ")
        raise BadInput(": ".join([*map(str, problem["loc"]), cause])) from error
    except ValueError as error:
        raise BadInput(f"--expires: {error}") from error
    is_new = not data.exists()
    print(TokenFile(data).create(request, f"{login_name()}, in {SHELL}"))
    if is_new:
        print_error(
            f"created the data folder {data.absolute()}. Only a server with that folder accepts "
            "this token: if yours has another, give it with --data."
        )


@app.command("list")
def list_tokens(data: Data = DEFAULT_DATA, as_json: Json = False) -> None:
    """Show who holds a token. Exits 1 if the file of tokens is damaged."""
    file = _existing(data)
    listed = [t.model_dump(mode="json", exclude={"sha256"}) for t in file.read().unrevoked()]
    if as_json:
        for token in listed:
            print_json(token)
    else:
        fields = ("name", "role", "created_at", "agent", "user", "environment", "expires_at")
        print_table(
            [each.removesuffix("_at").upper() for each in fields],
            ([token[each] or "" for each in fields] for token in listed),
        )
    if damage := file.damage():
        raise Failed("; ".join(damage))


@app.command()
def revoke(
    name: Name,
    user: Annotated[
        bool, typer.Option("--user", help="Revoke the tokens that are bound to the person NAME.")
    ] = False,
    data: Data = DEFAULT_DATA,
) -> None:
    """Revoke every token of that name, or of that person."""
    file = _existing(data)
    try:
        if user:
            file.revoke_bound_to(name)
        else:
            file.revoke(name)
    except ValueError as error:
        raise BadInput(str(error)) from error
    print_line(f"Revoked every token {'bound to' if user else 'of'} {name}.")


def _existing(data: Path) -> TokenFile:
    if not data.is_dir():
        raise BadInput(f"there is no data folder {data.absolute()}: give the server's with --data")
    return TokenFile(data)
