"""`tierwatch rebuild`."""

import json
import logging
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from tierwatch_cli.errors import BadInput, Failed
from tierwatch_cli.options import DEFAULT_DATA, Data
from tierwatch_cli.output import count, print_line
from tierwatch_cli.server.data_folder import FolderInUse, claimed
from tierwatch_cli.store_access import ask_server, require_owner, working
from tierwatch_collector.approvals.whole_arguments import PrivateFiles
from tierwatch_collector.control import Control
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.recovery.backups import STORE_FOLDER
from tierwatch_collector.recovery.rebuilder import Rebuilt, detach_corrupt_parts
from tierwatch_collector.recovery.requests import ACCEPT_LOSS
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.migrate import migrate


def rebuild(
    data: Data = DEFAULT_DATA,
    accept_loss: Annotated[
        bool,
        typer.Option(
            "--accept-loss",
            help="Also delete the damaged parts that only a backup could replace, and go on.",
        ),
    ] = False,
) -> None:
    """Derive calls, usage and runs from the spans again. The server may be running."""
    if not data.is_dir():
        raise BadInput(f"there is no data folder {data}: see --data")
    require_owner(data)
    with working("rebuild"):
        try:
            with claimed(data):
                rebuilt = _rebuild_here(data, accept_loss)
        except FolderInUse:
            rebuilt = _rebuild_in_server(data, accept_loss)
    print_line(f"Restored {count(rebuilt.calls, 'call')} and {count(rebuilt.usage, 'model use')}.")
    if rebuilt.problems:
        raise Failed("\n".join(rebuilt.problems))


def _rebuild_here(data: Path, accept_loss: bool) -> Rebuilt:
    if not (data / STORE_FOLDER).is_dir():
        raise BadInput(
            f"{data} holds no embedded store: see --data. With a ClickHouse server, "
            "start the `control` process and give its data folder"
        )
    with closing(Database.embedded(data / STORE_FOLDER)) as database:
        detach_corrupt_parts(database, accept_loss=accept_loss)
        migrate(database)
        # The server's parts would log the damage that this command is about to mend or report.
        logging.disable(logging.ERROR)
        try:
            waiting = PrivateFiles(data / "waiting")
            control = Control(database, PolicySource(None, database), waiting)
            return control.rebuilder.rebuild(accept_loss=accept_loss)
        finally:
            logging.disable(logging.NOTSET)


def _rebuild_in_server(data: Path, accept_loss: bool) -> Rebuilt:
    with TemporaryDirectory(prefix="rebuild-", dir=data, ignore_cleanup_errors=True) as folder:
        if accept_loss:
            Path(folder, ACCEPT_LOSS).touch()
        return Rebuilt(**json.loads(ask_server(Path(folder), "rebuild")))
