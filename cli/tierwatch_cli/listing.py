"""What the commands that read from the server share: filters, limits and printing a list."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

import typer
from pydantic import BaseModel

from tierwatch.api.base import Page
from tierwatch.api.client import every
from tierwatch.durations import parse_duration
from tierwatch_cli.errors import BadInput
from tierwatch_cli.output import print_error, print_model, print_table

Agent = Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent's.")]
Run = Annotated[str | None, typer.Option("--run", metavar="ID", help="Only this run's.")]
When = Annotated[
    str | None,
    typer.Option(metavar="WHEN", help="So long ago, such as 2h, or an ISO time. UTC by default."),
]

M = TypeVar("M", bound=BaseModel)

DEFAULT_LIMIT = 100
Limit = Annotated[int, typer.Option(min=1, metavar="N", help="The most to list.")]


def runs_subcommand(context: typer.Context) -> bool:
    """Whether a subcommand runs. Options before it are refused, as it would ignore a --url."""
    name = context.invoked_subcommand
    sources = map(context.get_parameter_source, context.params)
    if name and any(source and source.name == "COMMANDLINE" for source in sources):
        raise BadInput(f"put the options after `{name}`")
    return name is not None


def first(fetch: Callable[..., Page[M]], limit: int, **filters: Any) -> list[M]:
    items = list(every(fetch, limit + 1, **filters))
    if len(items) > limit:
        print_error(f"there are more than these {limit:,}: raise --limit")
    return items[:limit]


def print_list(items: Sequence[M], as_json: bool, row: Callable[[M], dict[str, object]]) -> None:
    if as_json:
        for item in items:
            print_model(item)
    elif items:
        print_table(list(row(items[0])), (list(row(item).values()) for item in items))
    else:
        print("Nothing matches.")


def period(since: str | None, until: str | None) -> dict[str, datetime | None]:
    return {"since": _moment("--since", since), "until": _moment("--until", until)}


def _moment(option: str, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if text[-1:] in "wdhms":
            return datetime.now(UTC) - parse_duration(text)
        return datetime.fromisoformat(text)
    except ValueError:
        raise BadInput(
            f"{option}: {text!r} is not a duration such as 2h or a time such as 2027-01-31T09:00"
        ) from None
