"""`tierwatch eval`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from tierwatch.api.client import Client
from tierwatch.api.runs import MOST_PATTERNS, RecordedRun, RunSearch
from tierwatch.evals.cases import EvalCase, load_cases, select
from tierwatch.evals.checking import check_cases, report
from tierwatch.policy.globs import Globs
from tierwatch_cli.api import client
from tierwatch_cli.errors import BadInput, Failed
from tierwatch_cli.listing import Agent, When, period
from tierwatch_cli.options import DEFAULT_URL, Json, Token, Url
from tierwatch_cli.output import count, print_line, print_model


def evaluate(
    file: Annotated[Path, typer.Argument(metavar="CASES.yaml", help="The cases.")],
    only: Annotated[
        list[str] | None, typer.Option("--case", metavar="NAME", help="Only this. May be repeated.")
    ] = None,
    run: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Check these runs instead. A glob; may be repeated."),
    ] = None,
    agent: Agent = None,
    since: When = None,
    until: When = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """Check that recorded runs kept to their tiers.

    A case takes the runs whose id is its name or starts with it, and fails if there is none.
    """
    known = load_cases(file)
    try:
        cases = select(known, only or ())
    except ValueError as error:
        raise BadInput(f"{file}: {error}") from error
    if run:
        cases = [case.model_copy(update={"run": Globs(run)}) for case in cases]
    runs = _find_runs(client(url, token), cases, agent=agent, **period(since, until))

    results = check_cases(cases, known, runs)
    for result in results:
        if as_json:
            print_model(result)
        else:
            print(report(result))
    if failed := sum(not result.passed for result in results):
        raise Failed(f"{failed:,} of {count(len(results), 'case')} failed")
    if not as_json:
        print_line(f"{count(len(results), 'case')} passed.")


def _find_runs(server: Client, cases: Sequence[EvalCase], **filters: Any) -> list[RecordedRun]:
    patterns = sorted({pattern for case in cases for pattern in case.run_patterns})
    runs: dict[str, RecordedRun] = {}
    for start in range(0, len(patterns), MOST_PATTERNS):
        search = RunSearch(patterns=patterns[start : start + MOST_PATTERNS], cursor="")
        while search.cursor is not None:
            page = server.search_runs(search, **filters)
            runs |= {run.agent_run_id: run for run in page.items}
            search.cursor = page.next_cursor
    return list(runs.values())
