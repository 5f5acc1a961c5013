"""A backup is a zip file: a manifest, the tokens, and one Parquet file for each table."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal
from zipfile import BadZipFile, ZipFile

from pydantic import BaseModel, Field, ValidationError

from tierwatch_collector.auth.token_file import TOKENS_FILE
from tierwatch_collector.common.clock import now
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.migrate import migrate

STORE_FOLDER = "clickhouse"
_MANIFEST = "manifest.json"
_COPIES = "backup_copies"
# These tables record finished work, so they are copied before the tables that hold the work. A
# restored server may then repeat some work, as after a crash, but it skips none.
_COPIED_FIRST = ["cursors", "delivery_revisions"]
_FILE = "file({path:String}, Parquet)"


class BadBackup(Exception):
    """The file is not a backup, or is damaged."""


class Manifest(BaseModel):
    format: Literal["tierwatch-backup/1"] = "tierwatch-backup/1"
    release: str
    migration: int
    created_at: datetime
    rows: dict[Annotated[str, Field(pattern="^[a-z0-9_]+$")], int]


def write_backup(
    database: Database, data: Path, file: Path, paused: AbstractContextManager[object]
) -> None:
    """`paused` keeps calls and the ledger unchanged, only while the tables are hard-linked."""
    migration = database.row("SELECT max(number) AS last FROM migrations")["last"]
    rows = {}
    with (
        _copies(database, paused) as tables,
        TemporaryDirectory(dir=file.parent) as scratch,
        ZipFile(file, "w") as archive,
    ):
        for table in tables:
            dump, copy = Path(scratch, f"{table}.parquet").absolute(), f"{_COPIES}.{table}"
            database.execute(f"INSERT INTO FUNCTION {_FILE} SELECT * FROM {copy}", path=str(dump))
            rows[table] = _rows_in(database, dump) if dump.exists() else 0
            if rows[table]:
                archive.write(dump, dump.name)
            dump.unlink(missing_ok=True)
        if (data / TOKENS_FILE).exists():
            archive.write(data / TOKENS_FILE, TOKENS_FILE)
        manifest = Manifest(
            release=version("tierwatch"), migration=migration, created_at=now(), rows=rows
        )
        archive.writestr(_MANIFEST, manifest.model_dump_json(indent=2))


def read_manifest(file: Path) -> Manifest:
    with _opened(file) as archive:
        return Manifest.model_validate_json(archive.read(_MANIFEST))


def restore_backup(file: Path, data: Path) -> None:
    """The store appears in `data` last, and only if all went well."""
    manifest = read_manifest(file)
    with _opened(file) as archive, TemporaryDirectory(prefix="restore-", dir=data) as name:
        scratch = Path(name).absolute()
        with closing(Database.embedded(scratch / STORE_FOLDER)) as database:
            # Restore into the backup's own schema, so that later migrations convert its rows.
            migrate(database, upto=manifest.migration)
            for table in filter(manifest.rows.get, manifest.rows):
                dump = Path(archive.extract(f"{table}.parquet", scratch))
                if _rows_in(database, dump) != manifest.rows[table]:
                    raise BadBackup(f"{file} is damaged: {table} has not the rows it should")
                database.execute(
                    f"INSERT INTO {table} SETTINGS max_partitions_per_insert_block = 0 "
                    f"SELECT * FROM file({{path:String}}, Parquet, {{columns:String}})",
                    path=str(dump),
                    columns=_columns(database, table),
                )
                dump.unlink()
            migrate(database)
        if TOKENS_FILE in archive.namelist():
            shutil.move(archive.extract(TOKENS_FILE, scratch), data / TOKENS_FILE)
        (scratch / STORE_FOLDER).rename(data / STORE_FOLDER)


def drop_copies(database: Database) -> None:
    database.execute(f"DROP DATABASE IF EXISTS {_COPIES} SYNC SETTINGS max_table_size_to_drop = 0")


@contextmanager
def _copies(database: Database, paused: AbstractContextManager[object]) -> Iterator[list[str]]:
    tables = sorted(
        set(database.tables()) - {"migrations"},
        key=lambda table: (table not in _COPIED_FIRST, table == "spans", table),
    )
    drop_copies(database)
    database.execute(f"CREATE DATABASE {_COPIES}")
    try:
        with paused:
            for table in tables:
                database.execute(f"CREATE TABLE {_COPIES}.{table} CLONE AS {table}")
        yield tables
    finally:
        drop_copies(database)


@contextmanager
def _opened(file: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(file) as archive:
            yield archive
    except (BadZipFile, KeyError, ValidationError) as error:
        cause = "its manifest is not one of ours" if isinstance(error, ValueError) else error
        raise BadBackup(f"{file} is not a whole tierwatch backup: {cause}") from error


def _rows_in(database: Database, dump: Path) -> int:
    return int(database.row(f"SELECT count() AS n FROM {_FILE}", path=str(dump))["n"])


def _columns(database: Database, table: str) -> str:
    columns = database.rows(f"DESCRIBE TABLE {table}")
    return ", ".join(f"`{column['name']}` {column['type']}" for column in columns)
