"""What the commands that list things share."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import typer
from pydantic import BaseModel

from tierwatch.api.base import Page
from tierwatch.api.client import every
from tierwatch_cli.errors import BadInput
from tierwatch_cli.output import print_error, print_model, print_table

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


def print_list(
    items: Sequence[M], as_json: bool, headings: Sequence[str], row: Callable[[M], Sequence[object]]
) -> None:
    if as_json:
        for item in items:
            print_model(item)
    elif items:
        print_table(headings, map(row, items))
    else:
        print("Nothing matches.")
