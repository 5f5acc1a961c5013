"""`tierwatch backup` and `tierwatch restore`."""

import shutil
from contextlib import closing, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from tierwatch_cli.errors import BadInput, Failed
from tierwatch_cli.options import DEFAULT_DATA, Data
from tierwatch_cli.output import count, print_line
from tierwatch_cli.private_files import private_file
from tierwatch_cli.server.data_folder import FolderInUse, claimed
from tierwatch_cli.store_access import ask_server, require_owner, working
from tierwatch_collector.auth.token_file import TOKENS_FILE
from tierwatch_collector.recovery.backups import (
    STORE_FOLDER,
    read_manifest,
    restore_backup,
    write_backup,
)
from tierwatch_collector.recovery.requests import BACKUP_FILE
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.migrate import pending_migrations

File = Annotated[Path, typer.Argument(metavar="FILE", help="The backup, a zip file.")]


def backup(file: File, data: Data = DEFAULT_DATA) -> None:
    """Save the embedded store and the tokens in one private file. The server may be running."""
    if file.exists():
        raise Failed(f"{file} exists already, and a backup overwrites nothing")
    if not (data / STORE_FOLDER).is_dir():
        raise BadInput(
            f"{data} holds no embedded store: see --data. "
            "A ClickHouse server is backed up with its own BACKUP statement"
        )
    require_owner(data)
    with working("back up"), private_file(file) as draft:
        try:
            with claimed(data), closing(Database.embedded(data / STORE_FOLDER)) as database:
                # Refuses the data of a later release, which may keep more than we know to save.
                pending_migrations(database)
                write_backup(database, data, draft, nullcontext())
        except FolderInUse:
            _ask_server(data, draft)
    print_line(f"Saved {_contents(file)} in {file}.")


def restore(file: File, data: Data = DEFAULT_DATA) -> None:
    """Make a new data folder out of a backup."""
    with working("restore"):
        contents = _contents(file)
        with claimed(data):
            if any((data / name).exists() for name in (STORE_FOLDER, TOKENS_FILE)):
                raise Failed(f"{data} already holds data: give --data a new folder")
            restore_backup(file, data)
    print_line(f"Restored {contents} in {data}. Serve it, then run `tierwatch verify`.")


def _ask_server(data: Path, draft: Path) -> None:
    with TemporaryDirectory(prefix="backup-", dir=data, ignore_cleanup_errors=True) as folder:
        if error := ask_server(Path(folder), "backup"):
            raise Failed(f"the server could not back up: {error}")
        shutil.move(Path(folder, BACKUP_FILE), draft)


def _contents(file: Path) -> str:
    rows = read_manifest(file).rows
    return f"{count(rows.get('spans', 0), 'span')} and the ledger up to entry {rows['ledger']:,}"
