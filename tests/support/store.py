"""A server's parts in this process, with no loops running, so that a test can use SQL too."""

from contextlib import closing, contextmanager

from tests.support import embedded
from tests.support.spans import export
from tierwatch.trail.checking import check_trail
from tierwatch_collector.audit.export import TrailExport
from tierwatch_collector.common.clock import now
from tierwatch_collector.control import Control
from tierwatch_collector.ingest.normalise import normalise
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.ingest.writer import SpanWriter
from tierwatch_collector.receivers.consumer import Sender
from tierwatch_collector.receivers.otlp.decode import decode
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.migrate import migrate


@contextmanager
def new_database():
    """An empty one, with all its tables."""
    with embedded.dropping(embedded.new_name()) as database:
        migrate(database)
        yield database


@contextmanager
def opened(data):
    """The store in a data folder. Prefer `new_database` where the files do not matter."""
    data.mkdir(exist_ok=True)
    with embedded.released(), closing(Database.embedded(data / "clickhouse")) as database:
        migrate(database)
        yield database


def empty(database):
    for table in set(database.tables()) - {"migrations"}:
        database.execute(f"TRUNCATE TABLE {table}")


def contents(database):
    """Each table's rows, as its readers see them."""
    engines = database.rows(
        "SELECT name, engine FROM system.tables WHERE database = currentDatabase()"
    )
    final = {row["name"]: "FINAL" * (row["engine"] != "MergeTree") for row in engines}
    return {
        table: sorted(map(repr, database.rows(f"SELECT * FROM {table} {final[table]}")))
        for table in set(database.tables()) - {"migrations"}
    }


class Store:
    """Making another on the same database is a restart."""

    def __init__(self, database, policy_file=None):
        self.database = database
        self.control = Control(database, PolicySource(policy_file))
        self._writer = SpanWriter(database)

    def send(self, *spans, **options):
        self.write(*spans, **options)
        self.control.call_builder.wait()

    def write(self, *spans, imported=False, scope="tests"):
        decoded = decode([export(*spans, scope=scope).SerializeToString()])
        compiled = self.control.policies.current
        self._writer.write(normalise(decoded, [Sender(imported=imported)], now(), compiled))

    def pages(self, *size):
        control, cursor = self.control, None
        feed = TrailExport(
            self.database, control.ledger, control.audit_writer, control.call_builder, *size
        )
        while True:
            page = feed.page(cursor)
            yield page.items
            if not (cursor := page.next_cursor):
                return

    def verify(self, *checkpoints):
        return check_trail((line for page in self.pages() for line in page), checkpoints)
