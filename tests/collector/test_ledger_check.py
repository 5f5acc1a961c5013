import pytest

from tests.support.store import new_database
from tierwatch_collector.audit import chain_check
from tierwatch_collector.audit import ledger as ledger_module
from tierwatch_collector.audit.chain_check import ChainWatch
from tierwatch_collector.audit.ledger import Entry, Ledger

EDIT = "ALTER TABLE ledger UPDATE actor = 'lee' WHERE position = 3 SETTINGS mutations_sync = 1"


@pytest.fixture(scope="module")
def database():
    with new_database() as database:
        yield database


@pytest.fixture
def ledger(database, monkeypatch):
    monkeypatch.setattr(ledger_module, "_PAGE", 2)
    database.execute("TRUNCATE TABLE ledger")
    ledger = Ledger(database)
    ledger.append(*(Entry("note", "subject", "kim", {"n": n, "text": "é"}) for n in range(5)))
    return ledger


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (EDIT, "entry 3 was edited"),
        (
            "ALTER TABLE ledger DELETE WHERE position = 3 SETTINGS mutations_sync = 1",
            "entry 3 was removed",
        ),
        ("INSERT INTO ledger SELECT * FROM ledger WHERE position = 2", "entry 2 was inserted"),
    ],
)
def test_damage_is_found_where_it_is_even_at_the_edge_of_a_page(database, ledger, damage, said):
    assert ChainWatch(ledger).fault() is None
    database.execute(damage)
    assert ChainWatch(ledger).fault().message.startswith(said)


def test_the_next_walk_finds_damage_to_what_was_already_checked(database, ledger, monkeypatch):
    monkeypatch.setattr(chain_check, "_SECONDS_BETWEEN_PASSES", 0)
    watch = ChainWatch(ledger)
    assert watch.fault() is None
    database.execute(EDIT)
    for _ in range(3):
        watch.check_next_page()
    assert watch.fault().position == 3
