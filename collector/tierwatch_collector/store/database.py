"""The connection to ClickHouse, embedded or remote. Every query goes through it."""

import copy
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from queue import Empty, LifoQueue
from typing import Any, Self

import clickhouse_connect
import pyarrow as pa
from clickhouse_connect.driver.binding import format_str, quote_identifier
from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError

from tierwatch_collector.store.address import DEFAULT_DATABASE, Address
from tierwatch_collector.store.runs import chunks

# This is the first LTS release that gives a Date to Arrow as a date, and not as a number.
OLDEST_SERVER = "26.3"
_SETTINGS = {
    "session_timezone": "UTC",
    # We commit in groups ourselves, and an insert must be durable when it returns.
    "async_insert": 0,
    # Our inserts seldom repeat a key, and readers allow for it when they do.
    "optimize_on_insert": 0,
    "input_format_parallel_parsing": 0,
    # Compressing a result only to unpack it in the same process, or on a fast link, wastes time.
    "output_format_arrow_compression_method": "none",
}
# Our results depend on these ClickHouse defaults, which a server's profile may have changed.
SERVER_SETTINGS = {
    "input_format_arrow_allow_missing_columns": 1,
    "input_format_defaults_for_omitted_fields": 1,
    "join_use_nulls": 0,
    "output_format_arrow_fixed_string_as_fixed_byte_array": 1,
    "output_format_arrow_low_cardinality_as_dictionary": 0,
    "prefer_column_name_to_alias": 0,
    "use_query_cache": 0,
}
# The embedded engine has no query log to feed, and its files are never on a slow network.
_EMBEDDED_SETTINGS = {
    "local_filesystem_read_method": "pread",
    "log_processors_profiles": 0,
    "log_queries": 0,
    "query_profiler_cpu_time_period_ns": 0,
    "query_profiler_real_time_period_ns": 0,
    "use_statistics": 0,
}
# An insert returns once most replicas have it.
REPLICA_SETTINGS = {"insert_quorum": "auto", "insert_quorum_timeout": 20_000}
# A server reports progress during a long query, so this much silence means that it hangs.
_SILENCE_SECONDS = 30


class StoreUnavailable(Exception):
    """ClickHouse did not do what was asked. Trying again later may work."""


class StaleRead(StoreUnavailable):
    """A read lacked rows that are known to be stored, as on a replica that is behind."""


class Database:
    """Lends each caller a client of its own, so that no write waits behind a slow query."""

    def __init__(
        self, connect: Callable[..., Client], name: str, *, shared: bool, cluster: str = ""
    ) -> None:
        self.name = name
        # Whether other processes may write to the database too.
        self.shared = shared
        self._connect = connect
        self._idle: LifoQueue[Client] = LifoQueue()
        self._idle_restricted: LifoQueue[Client] = LifoQueue()
        self._read_settings: dict[str, str] = {}
        self._table_names: list[str] = []
        self._before_writing: Callable[[], None] = lambda: None
        self._versions: dict[str, int] = {}
        self._ticks = itertools.count(1)
        with _translated_errors():
            # An embedded engine stops when its last client closes, so this one stays open.
            self._anchor = connect()
            self.replicated = _prepare(self._anchor, name, cluster)
        self._settings: dict[str, Any] = {
            **_SETTINGS,
            **(SERVER_SETTINGS if shared else _EMBEDDED_SETTINGS),
            **(REPLICA_SETTINGS if self.replicated else {}),
        }

    @classmethod
    def embedded(cls, folder: Path, name: str = DEFAULT_DATABASE) -> Self:
        def connect(**options: Any) -> Client:
            return clickhouse_connect.get_client(interface="chdb", path=str(folder), **options)

        return cls(connect, name, shared=False)

    @classmethod
    def remote(cls, url: str) -> Self:
        address = Address.parse(url)

        def connect(**options: Any) -> Client:
            return clickhouse_connect.get_client(
                interface=address.scheme,
                host=address.host,
                port=address.port,
                username=address.user,
                password=address.password,
                ca_cert=address.ca_cert,
                send_receive_timeout=_SILENCE_SECONDS,
                autogenerate_session_id=False,
                dedicated_pool=True,
                **options,
            )

        return cls(connect, address.database, shared=True, cluster=address.cluster)

    def fenced(self, check: Callable[[], None]) -> Self:
        """The same database, but each write first calls `check`, which may raise."""
        fenced = copy.copy(self)
        fenced._before_writing = check
        return fenced

    def restricted(self, conditions: Mapping[str, str]) -> Self:
        """The same database for reading only. Each table has only the rows that meet its condition.

        ClickHouse applies the conditions inside views, joins and subqueries too. A table that has
        no condition is empty.
        """
        # Migrations run before any request, so the tables stay the same from here on.
        self._table_names = self._table_names or self.tables()
        filters = ", ".join(
            f"{format_str(name)}: {format_str(conditions.get(name, 'false'))}"
            for name in self._table_names
        )
        restricted = self.fenced(_refuse_writing)
        restricted._read_settings = {"additional_table_filters": f"{{{filters}}}"}
        # The embedded engine sets a filter on the client's session and removes it afterwards. With
        # clients of their own, a filter that was left behind cannot hide rows from the pipeline.
        restricted._idle = self._idle_restricted
        return restricted

    @property
    def is_restricted(self) -> bool:
        return bool(self._read_settings)

    def tables(self) -> list[str]:
        """The names of the tables that hold rows. Views are left out."""
        rows = self.rows(
            """
            SELECT name FROM system.tables
            WHERE database = currentDatabase() AND endsWith(engine, 'MergeTree')
            """
        )
        return [row["name"] for row in rows]

    def version(self, table: str) -> int | None:
        """A number that changes with each `insert`. None if other processes may write too."""
        return None if self.shared else self._versions.get(table, 0)

    def sync(self, *tables: str) -> None:
        """Returns once our replica has all that the others had been given."""
        for table in tables if self.replicated else ():
            with self._client() as client:
                client.command(f"SYSTEM SYNC REPLICA {quote_identifier(table)} LIGHTWEIGHT")

    def table(self, sql: str, **parameters: Any) -> pa.Table:
        with self._client() as client:
            return client.query_arrow(
                *_bound(sql, parameters), settings=dict(self._read_settings), use_strings=True
            )

    def rows(self, sql: str, **parameters: Any) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = self.table(sql, **parameters).to_pylist(
            maps_as_pydicts="lossy"
        )
        return rows

    def row(self, sql: str, **parameters: Any) -> dict[str, Any]:
        """The one row of an aggregate."""
        return self.rows(sql, **parameters)[0]

    def execute(self, sql: str, **parameters: Any) -> None:
        self._before_writing()
        with self._client() as client:
            client.command(*_bound(sql, parameters))

    def insert(self, table: str, rows: pa.Table) -> None:
        if rows.num_rows:
            self._before_writing()
            try:
                with self._client() as client:
                    client.insert_arrow(table, rows)
            finally:
                # An insert that failed may still have stored its rows.
                self._versions[table] = next(self._ticks)

    def insert_rows(self, table: str, rows: Iterable[Mapping[str, Any]]) -> None:
        if lines := "\n".join(json.dumps(row, default=_sql_time) for row in rows):
            self._before_writing()
            with self._client() as client:
                client.raw_insert(table, insert_block=lines.encode(), fmt="JSONEachRow")

    def close(self) -> None:
        for idle in (self._idle, self._idle_restricted):
            while not idle.empty():
                idle.get().close()
        self._anchor.close()

    @contextmanager
    def _client(self) -> Iterator[Client]:
        with _translated_errors():
            try:
                client = self._idle.get_nowait()
            except Empty:
                client = self._connect(database=self.name, settings=self._settings)
            try:
                yield client
            finally:
                self._idle.put(client)


def _refuse_writing() -> None:
    raise TypeError("a restricted database is only for reading")


def _prepare(client: Client, name: str, cluster: str) -> bool:
    """Creates the database if need be, and says whether it is replicated."""
    if not client.min_version(OLDEST_SERVER):
        raise StoreUnavailable(f"ClickHouse {client.server_version} is older than {OLDEST_SERVER}")
    found = client.query(
        "SELECT engine FROM system.databases WHERE name = {name:String}", {"name": name}
    ).result_rows
    if not found:
        if cluster and _shards(client, cluster) != 1:
            # Each shard would have tables of its own, and nothing here reads across them.
            raise ValueError(f"ClickHouse has no cluster named {cluster} with exactly one shard")
        client.command(database_ddl(name, cluster))
        return bool(cluster)
    replicated = bool(found[0][0] == "Replicated")
    if cluster and not replicated:
        raise ValueError(f"the database {name} exists, and is not replicated: name a new one")
    return replicated


def _shards(client: Client, cluster: str) -> int:
    sql = "SELECT uniqExact(shard_num) FROM system.clusters WHERE cluster = {cluster:String}"
    return int(client.query(sql, {"cluster": cluster}).result_rows[0][0])


def database_ddl(name: str, cluster: str) -> str:
    create = f"CREATE DATABASE IF NOT EXISTS {quote_identifier(name)}"
    if not cluster:
        return create
    # This engine passes all later DDL to each replica.
    path = format_str(f"/clickhouse/tierwatch/{name}")
    engine = f"Replicated({path}, '{{shard}}', '{{replica}}')"
    return f"{create} ON CLUSTER {quote_identifier(cluster)} ENGINE = {engine}"


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except (ClickHouseError, OSError) as error:
        raise StoreUnavailable(str(error)) from error


def _sql_time(time: datetime) -> str:
    return time.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "microseconds")


def _bound(sql: str, parameters: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    bound: dict[str, Any] = {}
    for name, value in parameters.items():
        if isinstance(value, list) and len(pieces := list(chunks(value))) > 1:
            # The list is too long for one HTTP parameter, so ClickHouse joins it from pieces.
            named = {f"{name}_piece_{number}": piece for number, piece in enumerate(pieces)}
            joined = ", ".join(rf"{{{piece}:\1}}" for piece in named)
            sql = re.sub(rf"\{{{name}:([^}}]+)\}}", f"arrayConcat({joined})", sql)
            bound |= named
        else:
            # The driver would round times to seconds.
            bound[name] = _sql_time(value) if isinstance(value, datetime) else value
    return sql, bound
