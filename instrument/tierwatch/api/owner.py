"""How a server on loopback hands its owner's token to that user's other processes.

The server writes a private file that is named for its address, and locks it while it listens.
A file with no lock is ignored, because another user's process may have taken the port since.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple
from urllib.parse import urlsplit

from tierwatch.private_files import make_private, state_folder

if sys.platform != "win32":
    import fcntl


class OwnedServer(NamedTuple):
    # This holds an IP address, since `localhost` could lead to another listener on the same port.
    url: str
    token: str
    # This is empty for a server with no dashboard.
    sign_in_link: str


@contextmanager
def published(server: OwnedServer) -> Iterator[None]:
    address = urlsplit(server.url)
    path = _path(address.hostname, address.port)
    make_private(path.parent)
    with NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        json.dump(server._asdict(), file)
        file.flush()
        Path(file.name).replace(path)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def owned_server(url: str) -> OwnedServer | None:
    """The server at that address, if this user is running it."""
    address = urlsplit(url)
    if sys.platform == "win32" or address.scheme != "http" or address.path.strip("/"):
        return None
    for host in ("127.0.0.1", "::1") if address.hostname == "localhost" else (address.hostname,):
        with (
            suppress(OSError, ValueError, TypeError),
            _path(host, address.port or 80).open() as file,
        ):
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return OwnedServer(**json.load(file))
    return None


def owner_tokens_folder() -> Path:
    return state_folder("servers")


def _path(host: str | None, port: int | None) -> Path:
    return owner_tokens_folder() / f"{host}-{port}.token"
