"""Opens the database in the way that a server's role calls for."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from tierwatch_cli.errors import BadInput, Failed
from tierwatch_cli.server.settings import ServerSettings
from tierwatch_collector.common.loops import Loops
from tierwatch_collector.recovery.backups import STORE_FOLDER
from tierwatch_collector.store.database import Database, StoreUnavailable
from tierwatch_collector.store.lease import ControlledElsewhere, Lease
from tierwatch_collector.store.migrate import NewerSchema, migrate, pending_migrations

log = logging.getLogger(__name__)


def open_database(settings: ServerSettings, cleanup: ExitStack) -> tuple[Database, Lease | None]:
    """Opens and migrates the database. An embedded store has a locked folder, and no lease."""
    with _explained():
        if not settings.clickhouse:
            database = cleanup.enter_context(
                closing(Database.embedded(settings.data / STORE_FOLDER, settings.embedded_database))
            )
            migrate(database)
            return database, None

        database = cleanup.enter_context(closing(Database.remote(settings.clickhouse)))
        if not settings.controls:
            _wait_for_schema(database)
            return database, None

        lease = _hold_lease(database, cleanup)
        database = database.fenced(lease.require)
        # The last holder may have written to another replica.
        database.sync(*database.tables())
        migrate(database)
        return database, lease


def _hold_lease(database: Database, cleanup: ExitStack) -> Lease:
    lease = Lease(database)
    lease.acquire()
    cleanup.callback(lease.release)
    # The lease has its own loop, which must stop only after all the loops that write.
    renewal = Loops()
    cleanup.callback(renewal.stop)
    renewal.start("lease", lease.renew, every=lease.renew_every)
    return lease


def _wait_for_schema(database: Database) -> None:
    """Only the lease's holder migrates, so that no two migrations ever interleave."""
    if pending_migrations(database):
        log.info("Waiting for a `control` process of this release to prepare the database")
    while pending_migrations(database):
        time.sleep(0.5)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise BadInput(str(error)) from error
    except ControlledElsewhere as error:
        raise Failed(str(error)) from error
    except (StoreUnavailable, NewerSchema) as error:
        raise Failed(f"cannot open the store: {error}") from error
