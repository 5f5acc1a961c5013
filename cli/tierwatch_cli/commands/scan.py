"""`tierwatch scan`."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from tierwatch.durations import parse_duration
from tierwatch.policy.loader import load_policy
from tierwatch.policy.model import Policy
from tierwatch_cli.errors import BadInput
from tierwatch_cli.options import Json, PolicyFile
from tierwatch_cli.output import print_error, print_json, print_line
from tierwatch_cli.scanning.report import Report, as_object
from tierwatch_cli.scanning.tally import Tally
from tierwatch_cli.scanning.tokens import totals_by_model
from tierwatch_cli.transcripts.files import usual_folders
from tierwatch_cli.transcripts.history import History


def scan(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...", help="Transcripts, or folders of them. By default, your own."
        ),
    ] = None,
    since: Annotated[str, typer.Option(metavar="30d|all", help="How far back to look.")] = "30d",
    policy_file: PolicyFile = None,
    as_json: Json = False,
) -> None:
    """Show what Claude Code and Codex have done, from their transcripts. Nothing is sent."""
    policy = load_policy(policy_file) if policy_file else Policy()
    history = History(paths or filter(Path.is_dir, usual_folders()), _start(since))
    tally = Tally(policy)
    shown = sys.stderr.isatty()
    with Progress(console=Console(stderr=True), transient=True, disable=not shown) as progress:
        task = progress.add_task("Reading transcripts", total=history.size)
        for call in history.calls(lambda size: progress.advance(task, size)):
            tally.add(call)
        models = totals_by_model(history.usage, policy)

    if as_json:
        print_json(as_object(history, tally, models))
    elif tally.by_tier.total():
        Report().show(tally, models)
    elif history.has_older:
        print_line(f"No tool calls in the last {since}.")
    else:
        print_line("Found no tool calls of Claude Code or Codex in:")
        for path in paths or usual_folders():
            print_line(f"  {path}")
        print_line("If the transcripts are elsewhere, name their folder: tierwatch scan PATH")
    if history.has_older and not as_json:
        print_line("There are older transcripts. Add --since all to read them too.")
    for note in history.notes:
        print_error(note)


def _start(since: str) -> datetime | None:
    try:
        return None if since.lower() == "all" else datetime.now(UTC) - parse_duration(since)
    except (ValueError, OverflowError):
        raise BadInput(f"--since takes a time such as 30d or 12h, or all, not {since!r}") from None
