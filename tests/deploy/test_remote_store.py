"""The store, through the driver's HTTP client."""

import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.support.clickhouse import OUTSIDE, new_database, outside_database
from tests.support.clickhouse_front import PASSWORD
from tests.support.server import eventually, free_ports
from tierwatch_collector.store.address import Address
from tierwatch_collector.store.database import (
    REPLICA_SETTINGS,
    Database,
    StoreUnavailable,
    database_ddl,
)
from tierwatch_collector.store.lease import ControlledElsewhere, Lease
from tierwatch_collector.store.migrate import adapted, migrate, migrations, statements

WORD = "-".join(["not", "real"])


@pytest.fixture
def database(front):
    with closing(Database.remote(outside_database() if OUTSIDE else new_database(front.url))) as db:
        yield db


def test_values_keep_their_types_and_instants(database):
    time = datetime(2026, 1, 31, 23, 45, 0, 123456, UTC)
    row = database.row(
        """
        SELECT toLowCardinality({text:String}) AS text, true AS flag, toFixedString('ab', 2) AS id,
               toTimeZone({time:DateTime64(6)}, 'UTC') AS time
        """,
        text="it's\t{é}\\\n",
        time=time,
    )
    assert row == {"text": "it's\t{é}\\\n", "flag": True, "id": b"ab", "time": time}
    assert row["flag"] is True


def test_a_list_too_long_for_one_http_parameter_arrives_whole(database):
    names, numbers = [f"it's \\ {n:040}" for n in range(6000)], [2**62 + n for n in range(9000)]
    row = database.row(
        """
        SELECT {names:Array(String)} AS names, {last:String} IN {names:Array(String)} AS found,
               transform(toInt64({key:Int64}), {keys:Array(Int64)}, {keys:Array(Int64)}, 0) AS key
        """,
        names=names,
        last=names[-1],
        keys=numbers,
        key=numbers[-1],
    )
    assert row == {"names": names, "found": 1, "key": numbers[-1]}


@pytest.mark.parametrize(
    "url",
    [
        "http://kim:{}/x@127.0.0.1:{port}",
        "http://kim:{}#x@127.0.0.1:{port}",
        "http://kim:1?{}@127.0.0.1:{port}",
        "http://kim:1/{}@127.0.0.1:{port}",
        "http://kim:[{}]@127.0.0.1:{port}",
        "http://kim:{}\N{ACCOUNT OF}@127.0.0.1:{port}",
        "http://127.0.0.1:{port}/?password={}",
        "clickhouse://kim:{}@127.0.0.1:{port}",
        "kim:{}@127.0.0.1:{port}",
        "http://kim:{}@127.0.0.1:{port}/nobody_listens",
        "http://kim:{}@127.0.0.1:{front}/wrong_password",
    ],
)
def test_no_error_or_log_repeats_the_password(front, caplog, url):
    caplog.set_level("DEBUG")
    with pytest.raises((ValueError, StoreUnavailable)) as caught:
        Database.remote(url.format(WORD, port=free_ports(1)[0], front=front.port))
    assert WORD not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_an_address_is_decoded_and_does_not_show_its_password(front):
    address = Address.parse(f"{front.url}/audit?cluster=main")
    assert (address.password, address.database, address.cluster) == (PASSWORD, "audit", "main")
    assert "made-up" not in repr(address)


def test_the_replicated_schema_parses_and_names_engines_and_settings_that_exist(database):
    def parsed(sql):
        return database.row("SELECT formatQuerySingleLine({ddl:String}) AS sql", ddl=sql)["sql"]

    engines = database.table("SELECT name FROM system.table_engines WHERE supports_replication")
    plain = [each for _, sql in migrations().values() for each in statements(sql)]
    replicated = [parsed(adapted(each, replicated=True)) for each in plain]
    tables = [sql for sql in replicated if sql.startswith("CREATE TABLE")]
    assert len(tables) > 10
    for sql in tables:
        engine = sql.partition(" ENGINE = ")[2].split()[0].partition("(")[0]
        assert engine in engines["name"].to_pylist(), sql
    assert "ON CLUSTER `a b` ENGINE = Replicated(" in parsed(database_ddl("it's", "a b"))
    settings = ", ".join(f"{name} = {value!r}" for name, value in REPLICA_SETTINGS.items())
    assert database.row(f"SELECT 1 AS one SETTINGS {settings}") == {"one": 1}


def test_a_plain_database_is_never_passed_off_as_replicated(front):
    url = new_database(front.url)
    with pytest.raises(ValueError, match="no cluster named main"):
        Database.remote(f"{url}?cluster=main")
    Database.remote(url).close()
    with pytest.raises(ValueError, match="is not replicated"):
        Database.remote(f"{url}?cluster=main")


@pytest.mark.outside_clickhouse
@pytest.mark.skipif(
    "cluster=" not in OUTSIDE, reason="needs a cluster in TIERWATCH_TEST_CLICKHOUSE"
)
def test_on_a_cluster_every_table_is_replicated(database):
    migrate(database)
    database.sync(*database.tables())
    replicas = database.table(
        "SELECT table FROM system.replicas WHERE database = currentDatabase()"
    )
    assert sorted(replicas["table"].to_pylist()) == sorted(database.tables())


def test_a_holder_that_went_silent_is_replaced_and_writes_no_more(database):
    database.execute("CREATE TABLE notes (n Int8) ENGINE = Memory")
    first, second = Lease(database, seconds=0.6), Lease(database)
    first.acquire()
    second.acquire()
    database.fenced(second.require).insert_rows("notes", [{"n": 2}])

    stale = database.fenced(first.require)
    for _ in ("before it has heard", "and after"):
        for write in (
            lambda: stale.insert_rows("notes", [{"n": 1}]),
            lambda: stale.insert("notes", database.table("SELECT toInt8(1) AS n")),
            lambda: stale.execute("INSERT INTO notes SELECT 1"),
        ):
            with pytest.raises(StoreUnavailable, match="lease"):
                write()
        first.renew()
    second.renew()
    assert (first.lost, second.lost) == (True, False)
    assert stale.rows("SELECT n FROM notes") == [{"n": 2}]


def test_of_many_that_race_for_the_lease_one_wins_and_the_rest_are_refused(database):
    leases, together = [Lease(database) for _ in range(4)], threading.Barrier(4)
    won, refused = [], []

    def contend(lease):
        together.wait()
        try:
            lease.acquire()
        except ControlledElsewhere:
            return refused.append(lease)
        won.append(lease)
        return eventually(lambda: lease.renew() or len(won + refused) == len(leases))

    with ThreadPoolExecutor(len(leases)) as pool:
        list(pool.map(contend, leases))
    assert len(won) == 1
    won[0].require()


def test_a_restricted_database_shows_only_its_rows_and_leaves_other_readers_alone(database):
    migrate(database)
    calls = [{"time": n, "agent": agent, "outermost": True} for n, agent in enumerate(["a'", "b"])]
    database.insert_rows("call_revisions", calls)
    database.insert_rows("losses", [{"key": "k", "agent": "a'"}])
    restricted = database.restricted({"call_revisions": r"agent = 'a\''"})
    sql = "SELECT agent FROM (SELECT agent FROM calls UNION ALL SELECT agent FROM losses)"
    assert (restricted.rows(sql), len(database.rows(sql))) == ([{"agent": "a'"}], 3)
    with pytest.raises(TypeError, match="only for reading"):
        restricted.insert_rows("losses", [{"key": "other"}])
