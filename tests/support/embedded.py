"""The embedded ClickHouse engine of this process.

chDB can have only one folder open at a time. Tests therefore share one folder, and each server or
store has a database of its own there.
"""

import atexit
import secrets
import shutil
import tempfile
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from tierwatch_collector.store.database import Database

# The servers that have the shared folder open.
SERVERS = set()


@cache
def shared_folder():
    folder = Path(tempfile.mkdtemp(prefix="tierwatch-tests-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def new_name():
    return f"test_{secrets.token_hex(6)}"


@contextmanager
def dropping(name):
    """Opens a database in the shared folder, and drops it afterwards."""
    with closing(Database.embedded(shared_folder(), name)) as database:
        try:
            yield database
        finally:
            database.execute(f"DROP DATABASE {name} SYNC")


@contextmanager
def released():
    """Stops this process's servers for a while, so that another folder can be opened."""
    stopped = list(SERVERS)
    for server in stopped:
        server.stop()
    try:
        yield
    finally:
        for server in stopped:
            server.start()
