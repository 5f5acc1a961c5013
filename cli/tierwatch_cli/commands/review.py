"""`tierwatch review`."""

import re
import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, get_args
from zoneinfo import ZoneInfo

import typer
from typer.core import TyperGroup

from tierwatch.api.client import Client
from tierwatch.api.review_record import standing
from tierwatch.api.reviews import (
    Action,
    DecisionRequest,
    ExportFormat,
    Patch,
    Review,
    ReviewDecision,
    Signature,
)
from tierwatch.vocabulary import Tier
from tierwatch_cli.api import client, request_body
from tierwatch_cli.errors import BadInput
from tierwatch_cli.options import DEFAULT_URL, Json, Note, Token, Url
from tierwatch_cli.output import print_error, print_line, print_model
from tierwatch_cli.review_text import print_review


class _ShowByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_named = args and args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if is_named else ["show", *args])


app = typer.Typer(
    cls=_ShowByDefault,
    help="Read, export or sign a month's tier review. Without a command, it is `show`.",
)

Month = Annotated[str | None, typer.Argument(metavar="[YYYY-MM]", help="By default, last month.")]


@app.command()
def show(
    month: Month = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write it there as HTML, Markdown, JSON and CSV."),
    ] = None,
    patch: Annotated[
        bool, typer.Option("--patch", help="Print the policy patch for its tier decisions.")
    ] = False,
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """Print the review, or use --out for files or --patch for a patch."""
    if out and (patch or as_json):
        raise BadInput("--out writes files, so it does not go with --patch or --json")
    server = client(url, token)
    path = _path(server, month)
    if out:
        _write_files(server, path, out)
    elif patch:
        (print_model if as_json else _print_patch)(server.get(Patch, f"{path}/patch"))
    else:
        (print_model if as_json else print_review)(server.get(Review, path))


@app.command()
def decide(
    action: Annotated[Action, typer.Option(case_sensitive=False)],
    owner: Annotated[str, typer.Option(metavar="NAME", help="Who will carry it out.")],
    reason: Annotated[str, typer.Option(metavar="TEXT")],
    due: Annotated[str, typer.Option(metavar="YYYY-MM-DD")],
    month: Month = None,
    tool: Annotated[str, typer.Option(metavar="NAME", help="The tool that it is about.")] = "",
    command: Annotated[
        str, typer.Option(metavar="PATTERN", help="Or the shell commands, such as 'npm publish*'.")
    ] = "",
    tier: Annotated[
        Tier | None, typer.Option(case_sensitive=False, help="For raise and lower.")
    ] = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """Record a decision. It needs an approver's token."""
    subject = {"tool_name": tool, "command": command, "tier": tier}
    request = request_body(
        DecisionRequest, action=action, owner=owner, reason=reason, due=due, **subject
    )
    server = client(url, token)
    decision = server.post(ReviewDecision, f"{_path(server, month)}/decisions", request)
    if as_json:
        print_model(decision)
    else:
        print_line(f"Recorded {decision.id} for {decision.month}: {decision.wording}.")


@app.command()
def sign(
    digest: Annotated[
        str, typer.Option(metavar="HEX", help="From the last line of the review that you read.")
    ],
    month: Month = None,
    note: Note = "",
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """Sign a month that is over. It needs an approver's token, and cannot be undone."""
    signature = request_body(Signature, digest=digest, note=note)
    server = client(url, token)
    review = server.post(Review, f"{_path(server, month)}/sign-off", signature)
    if as_json:
        print_model(review)
    else:
        print_line(f"{review.month}: {standing(review)}")


def _path(server: Client, month: str | None) -> str:
    if month is not None and not re.fullmatch(r"[0-9]{4}-[0-9]{2}", month):
        raise BadInput(f"{month!r} is not a month such as 2026-03, nor show, decide or sign")
    return f"reviews/{month or _last_month(server)}"


def _last_month(server: Client) -> str:
    """Last month, by the server's clock and the policy's time zone."""
    status = server.status()
    today = status.time.astimezone(ZoneInfo(status.timezone)).date()
    return f"{today.replace(day=1) - timedelta(days=1):%Y-%m}"


def _write_files(server: Client, path: str, folder: Path) -> None:
    for format in get_args(ExportFormat):
        content = server.transport.request(
            "GET", f"/api/v1/{path}/export", params={"format": format}
        )
        file = folder / f"tierwatch-review-{path.rpartition('/')[2]}.{format}"
        if file.exists() and file.read_bytes() == content:
            print_line(f"{file} is up to date")
            continue
        folder.mkdir(parents=True, exist_ok=True)
        # Write atomically, in case the job is stopped.
        draft = file.with_name(f".{file.name}.part")
        draft.write_bytes(content)
        draft.replace(file)
        print_line(f"Wrote {file}")


def _print_patch(patch: Patch) -> None:
    """Only the diff goes to standard output, so that it can be piped to `patch -p1`."""
    sys.stdout.write(patch.diff)
    told = patch.backtest.summary if patch.backtest else "No tier decision is waiting."
    print_error("\n".join([told, *patch.notes]))
