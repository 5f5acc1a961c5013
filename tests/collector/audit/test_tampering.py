"""Changes by SQL to the store of a real server that has stopped."""

import pytest

from tests.support.cli import tierwatch
from tests.support.server import Server
from tests.support.spans import bash_span
from tests.support.store import Store, opened
from tierwatch.api.trail import Checkpoint
from tierwatch.trail.format import entry_hash
from tierwatch_collector.audit.ledger import Ledger

pytestmark = pytest.mark.slow

TABLES = ("ledger", "call_revisions", "entered_calls")
COMMIT, PUBLISH = bash_span("git commit -m fix"), bash_span("npm publish")
IS_PUBLISH = f"span_id = unhex('{PUBLISH.span_id.hex()}')"


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("tampered")).start()
    try:
        server.send(COMMIT, PUBLISH, bash_span("git status"))
        server.wait_for_rules()
        for run in ("a", "b"):
            server.grant("bot", run, "bash", {"command": "wrangler deploy"})
        saved = server.folder / "checkpoint.json"
        assert tierwatch("verify", "--url", server.url, "--save-checkpoint", saved).status == 0
    finally:
        server.stop()
    with opened(server.data) as database:
        for table in TABLES:
            database.execute(f"CREATE TABLE sound_{table} CLONE AS {table}")
        yield database, Checkpoint.model_validate_json(saved.read_text())


@pytest.fixture
def database(stopped):
    for table in TABLES:
        stopped[0].execute(f"TRUNCATE TABLE {table}")
        stopped[0].execute(f"INSERT INTO {table} SELECT * FROM sound_{table}")
    return stopped[0]


def rewrite(database, table, query):
    database.execute(f"TRUNCATE TABLE {table}")
    database.execute(f"INSERT INTO {table} {query.replace('SOUND', f'sound_{table}')}")


def changing(column, value, where):
    return f"SELECT * REPLACE (if({where}, {value}, {column}) AS {column}) FROM SOUND"


def test_an_untouched_store_is_sound(database, stopped):
    result = Store(database).verify(stopped[1])
    assert (result.fault, result.calls, result.head) == (None, 2, stopped[1])


@pytest.mark.parametrize(
    ("query", "kind", "position"),
    [
        (changing("actor", "'lee'", "position IN (3, 5)"), "edited", 3),
        (changing("time", "time + 1", "position = 3"), "edited", 3),
        (changing("hash", "'0'", "position = 3"), "edited", 3),
        (changing("previous_hash", "'0'", "position = 3"), "edited", 3),
        ("SELECT * FROM SOUND WHERE position != 3", "removed", 3),
        (
            "SELECT * REPLACE (position - (position > 3) AS position) "
            "FROM (SELECT * FROM SOUND WHERE position != 3)",
            "removed",
            3,
        ),
        (changing("position", "7 - position", "position IN (3, 4)"), "reordered", 3),
        (changing("position", "1000000", "position = 3"), "reordered", 3),
        ("SELECT * FROM SOUND UNION ALL SELECT * FROM SOUND WHERE position = 3", "inserted", 3),
        (
            "SELECT * FROM SOUND UNION ALL SELECT * REPLACE (-5 AS position) FROM SOUND LIMIT 1",
            "inserted",
            -5,
        ),
    ],
)
def test_the_first_entry_at_fault_is_named(database, query, kind, position):
    store = Store(database)
    rewrite(database, "ledger", query)
    fault = store.verify().fault
    assert (fault.kind, fault.position) == (kind, position)


@pytest.mark.parametrize(
    ("query", "kind"),
    [
        (changing("approval_verdict", "'verified'", IS_PUBLISH), "edited"),
        (changing("arguments", "'{}'", IS_PUBLISH), "edited"),
        (changing("risk_tier", "'T0'", IS_PUBLISH), "edited"),
        (changing("superseded", "true", IS_PUBLISH), "edited"),
        (changing("time", "time - 86400", IS_PUBLISH), "removed"),
        (f"SELECT * FROM SOUND WHERE NOT {IS_PUBLISH}", "removed"),
        (
            "SELECT * FROM SOUND UNION ALL SELECT * REPLACE (revision * 2 AS revision, "
            f"false AS outermost) FROM SOUND WHERE {IS_PUBLISH}",
            "edited",
        ),
        (
            "SELECT * FROM SOUND UNION ALL SELECT * REPLACE (time + 1 AS time, "
            f"-9223372036854775808 AS revision) FROM SOUND WHERE {IS_PUBLISH}",
            "inserted",
        ),
    ],
    # The queries hold random ids, and every worker must see the same test names.
    ids=lambda value: "query" if " " in value else value,
)
def test_the_call_at_fault_is_named(database, query, kind):
    rewrite(database, "call_revisions", query)
    fault = Store(database).verify().fault
    assert fault.kind == kind
    assert PUBLISH.span_id.hex() in fault.message


def test_a_call_cannot_be_removed_along_with_its_index(database):
    for table in ("call_revisions", "entered_calls"):
        rewrite(database, table, f"SELECT * FROM SOUND WHERE NOT {IS_PUBLISH}")
    store = Store(database)
    store.send(bash_span("git push"))
    assert store.verify().fault.kind == "removed"


def test_a_cut_tail_shows_against_a_checkpoint_even_once_the_chain_has_grown_again(
    database, stopped
):
    checkpoint = stopped[1]
    rewrite(database, "ledger", f"SELECT * FROM SOUND WHERE position < {checkpoint.position}")
    store = Store(database)
    assert store.verify().ok
    assert store.verify(checkpoint).fault.kind == "cut"
    store.send(bash_span("git push"))
    assert "differs from the checkpoint" in store.verify(checkpoint).fault.message


def test_an_entry_that_was_hashed_again_no_longer_joins_the_next(database):
    (entry,) = Ledger(database).page(2, 3)
    forged = entry_hash(entry.model_copy(update={"actor": "lee"}))
    database.execute(
        f"ALTER TABLE ledger UPDATE actor = 'lee', hash = '{forged}' WHERE position = 3 "
        "SETTINGS mutations_sync = 1"
    )
    fault = Store(database).verify().fault
    assert (fault.kind, fault.position) == ("edited", 3)
