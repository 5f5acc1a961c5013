"""`tierwatch verify`."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer
from pydantic import ValidationError

from tierwatch.api.base import Page
from tierwatch.api.client import Client
from tierwatch.api.trail import Checkpoint, TrailLine, Verification
from tierwatch.trail.checking import check_trail
from tierwatch.trail.format import FORMAT
from tierwatch_cli.api import client
from tierwatch_cli.errors import BadInput, Failed
from tierwatch_cli.options import DEFAULT_URL, Json, Token, Url
from tierwatch_cli.output import count, print_line, print_model
from tierwatch_cli.private_files import private_file


def _file(name: str, help: str) -> Any:
    return typer.Option(name, metavar="FILE", help=help)


def verify(
    file: Annotated[Path | None, _file("--file", "Check this export, and no server.")] = None,
    checkpoints: Annotated[
        list[Path] | None, _file("--checkpoint", "One saved earlier. May be repeated.")
    ] = None,
    save_checkpoint: Annotated[
        Path | None, _file("--save-checkpoint", "Save the ledger's head, if all is sound.")
    ] = None,
    export: Annotated[Path | None, _file("--export", "Save the trail, sound or not.")] = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """Check that no ledger entry or T3+ call was edited, removed, inserted or reordered."""
    saved = [_read_checkpoint(path) for path in checkpoints or ()]
    lines = _read_export(file) if file else _fetch(client(url, token, timeout=300))
    with ExitStack() as files:
        if export:
            draft = files.enter_context(private_file(export))
            lines = _copied(lines, files.enter_context(draft.open("w", encoding="utf-8")))
        result = check_trail(lines, saved)
    if as_json:
        print_model(result)
    elif result.ok:
        _describe(result)
    if result.fault:
        raise Failed(result.fault.message)
    if save_checkpoint:
        with private_file(save_checkpoint) as draft:
            draft.write_text(result.head.model_dump_json() + "\n")


def _describe(result: Verification) -> None:
    head = result.head
    print_line(f"The trail is sound: {count(result.calls, 'call')}, up to entry {head.position:,}.")
    print_line(f"Its head is {head.hash}.")
    if result.expiries:
        last = max(result.expiries, key=lambda expiry: expiry.before)
        print_line(
            f"Entry {last.position:,} of {last.time:%Y-%m-%d} expired what arrived before "
            f"{last.before:%Y-%m-%d}. That accounts for {count(result.expired_calls, 'call')}."
        )
    if result.checkpoints:
        print_line(f"It agrees with {count(result.checkpoints, 'checkpoint')}.")
    else:
        print_line("A cut tail or a rewritten chain shows only against a --checkpoint.")


def _fetch(server: Client) -> Iterator[TrailLine]:
    page = server.get(Page[TrailLine], "trail")
    yield from _in_our_format(iter(page.items), server.transport.url)
    while page.next_cursor:
        page = server.get(Page[TrailLine], "trail", cursor=page.next_cursor)
        yield from page.items


def _read_export(path: Path) -> Iterator[TrailLine]:
    return _in_our_format(_lines_of(path), str(path))


def _lines_of(path: Path) -> Iterator[TrailLine]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, text in enumerate(file, 1):
            try:
                if text.strip():
                    yield TrailLine.model_validate_json(text)
            except ValidationError:
                if number == 1:
                    return
                raise Failed(f"line {number} of {path} was edited or cut short") from None


def _in_our_format(lines: Iterator[TrailLine], source: str) -> Iterator[TrailLine]:
    first = next(lines, TrailLine())
    if first.format is None:
        raise BadInput(f"{source} is not a trail from `tierwatch verify --export`")
    if first.format != FORMAT:
        raise BadInput(f"{source} is in the format {first.format}: upgrade tierwatch")
    yield first
    yield from lines


def _copied(lines: Iterable[TrailLine], file: TextIO) -> Iterator[TrailLine]:
    for line in lines:
        file.write(line.model_dump_json(exclude_unset=True) + "\n")
        yield line


def _read_checkpoint(path: Path) -> Checkpoint:
    try:
        checkpoint = Checkpoint.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValueError:
        checkpoint = None
    if checkpoint is None or checkpoint.position < 1:
        raise BadInput(f"{path} is not a checkpoint from `tierwatch verify --save-checkpoint`")
    return checkpoint
