"""Brings the schema up to date from the numbered files in `migrations/`.

Every statement there can run twice, so a migration that was interrupted is simply run again.
"""

from importlib.resources import files

from tierwatch_collector.store.database import Database

_APPLIED = """
CREATE TABLE IF NOT EXISTS migrations (number Int32, name String, applied_at DateTime DEFAULT now())
ENGINE = ReplacingMergeTree ORDER BY number
"""
# Every table gets these settings.
_TABLE_SETTINGS = {
    "fsync_after_insert": 1,
    "fsync_part_directory": 1,
    "min_rows_to_fsync_after_merge": 1,
    # Small inserts leave many dead parts, which by default stay for 8 minutes. A table that has
    # been quiet would look for them only every 5 minutes.
    "old_parts_lifetime": 10,
    "cleanup_delay_period": 10,
    "max_cleanup_delay_period": 20,
    # A part with a file for each column takes as many fsyncs.
    "min_bytes_for_wide_part": 50_000_000,
    # Merging many parts at a time rewrites each row less often.
    "min_parts_to_merge_at_once": 10,
    # These two save disk space, because the default LZ4 hardly compresses ids and digests in hex.
    "default_compression_codec": "'ZSTD(1)'",
    "string_serialization_version": "'single_stream'",
}


class NewerSchema(Exception):
    """The data was written by a later release."""


def migrations() -> dict[int, tuple[str, str]]:
    """Each migration's name and SQL, by number."""
    found: dict[int, tuple[str, str]] = {}
    for file in sorted((files(__package__) / "migrations").iterdir(), key=lambda file: file.name):
        number = int(file.name.partition("_")[0])
        if number != len(found) + 1:
            raise ValueError(f"migration {file.name} should have the number {len(found) + 1}")
        found[number] = file.name, file.read_text(encoding="utf-8")
    return found


def _refuse_newer(number: int) -> None:
    if number > (latest := len(migrations())):
        raise NewerSchema(
            f"the data is at schema {number}, and this release knows only up to {latest}: "
            "upgrade tierwatch"
        )


def pending_migrations(database: Database) -> dict[int, tuple[str, str]]:
    if "migrations" not in database.tables():
        return migrations()
    applied = {row["number"] for row in database.rows("SELECT number FROM migrations")}
    _refuse_newer(max(applied, default=0))
    return {number: each for number, each in migrations().items() if number not in applied}


def migrate(database: Database, upto: int | None = None) -> None:
    _refuse_newer(upto or 0)
    database.execute(adapted(_APPLIED, replicated=database.replicated))
    for number, (name, sql) in pending_migrations(database).items():
        if upto is None or number <= upto:
            for statement in statements(sql):
                database.execute(adapted(statement, replicated=database.replicated))
            database.insert_rows("migrations", [{"number": number, "name": name}])


def statements(sql: str) -> list[str]:
    return list(filter(str.strip, sql.split(";\n")))


def adapted(statement: str, *, replicated: bool) -> str:
    """Adds our settings to a CREATE TABLE and, if `replicated`, picks the Replicated engine."""
    if "\nENGINE = " not in statement:
        return statement
    if replicated:
        statement = statement.replace("\nENGINE = ", "\nENGINE = Replicated")
    table, _, own = statement.partition("\nSETTINGS ")
    ours = [f"{name} = {value}" for name, value in _TABLE_SETTINGS.items() if name not in own]
    return f"{table}\nSETTINGS {', '.join(filter(None, [own, *ours]))}"
