import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.server import free_ports
from tests.support.store import opened
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.migrate import migrate, migrations, statements


class Killed(Exception):
    pass


def schema(database):
    rows = database.rows(
        "SELECT create_table_query AS sql FROM system.tables "
        "WHERE database = currentDatabase() ORDER BY name"
    )
    return [row["sql"].replace(database.name, "") for row in rows]


@pytest.mark.slow
def test_a_migration_that_is_killed_after_each_statement_in_turn_ends_the_same(
    tmp_path, monkeypatch
):
    with (
        opened(tmp_path) as straight,
        closing(Database.embedded(tmp_path / "clickhouse", "interrupted")) as database,
    ):
        seen = set()

        def dying(write):
            def die_after_the_first_new(*arguments):
                write(*arguments)
                if repr(arguments) not in seen:
                    seen.add(repr(arguments))
                    raise Killed

            return die_after_the_first_new

        monkeypatch.setattr(database, "execute", dying(database.execute))
        monkeypatch.setattr(database, "insert_rows", dying(database.insert_rows))
        distinct = {each.strip() for _, sql in migrations().values() for each in statements(sql)}
        for _ in range(1 + len(distinct) + len(migrations())):
            with pytest.raises(Killed):
                migrate(database)
        migrate(database)
        assert schema(database) == schema(straight)


@pytest.mark.parametrize("command", ["serve", "backup"])
@pytest.mark.slow
def test_data_from_a_newer_release_is_refused(tmp_path, command):
    data = tmp_path / "data"
    with opened(data) as database:
        database.insert_rows("migrations", [{"number": len(migrations()) + 1, "name": "later"}])
    if command == "serve":
        refused = run("serve", "--data", data, "--no-dashboard", "--port", *free_ports(1))
    else:
        refused = run("backup", tmp_path / "backup.zip", "--data", data)
    assert refused.returncode == 1
    assert "upgrade tierwatch" in refused.stderr


@pytest.mark.slow
def test_every_table_soon_drops_its_old_parts_and_the_engine_keeps_no_log(tmp_path):
    with opened(tmp_path) as database:
        tables = [sql for sql in schema(database) if "MergeTree" in sql]
        assert len(tables) == len(database.tables())
        assert all("old_parts_lifetime = 10" in sql for sql in tables)
        assert all("max_cleanup_delay_period = 20" in sql for sql in tables)
        logs = "SELECT name FROM system.tables WHERE database = 'system' AND engine = 'MergeTree'"
        assert database.rows(logs) == []
    assert list(tmp_path.rglob("*.log")) == []


def run(*arguments):
    command = [sys.executable, "-m", "tierwatch_cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)
