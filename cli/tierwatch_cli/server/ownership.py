"""The owner's token, with which the user who runs a loopback server reads from it."""

import logging
import os
import re
import socket
import stat
import sys
from contextlib import ExitStack, suppress
from dataclasses import replace

from tierwatch.api.owner import OwnedServer, published
from tierwatch_cli.private_files import private_file
from tierwatch_cli.server.settings import ServerSettings
from tierwatch_collector.auth.token_file import new_secret

log = logging.getLogger(__name__)

OWNER_TOKEN_FILE = "owner.token"


def owner_token(settings: ServerSettings) -> str:
    """The token is kept in the data folder, so a browser stays signed in after a restart."""
    path = settings.data / OWNER_TOKEN_FILE
    with suppress(FileNotFoundError):
        if re.fullmatch(rb"tw_[\w-]{43}", kept := path.read_bytes().strip()):
            return kept.decode()
    token = new_secret()
    with private_file(path) as draft:
        draft.write_text(token)
    return token


def sign_in_link(settings: ServerSettings) -> str:
    """A browser sends a URL's fragment to no server, so no access log gets the token."""
    if not settings.controls or settings.dashboard_port is None:
        return ""
    return f"{settings.url(settings.dashboard_port)}/#token={owner_token(settings)}"


def publish_owner_token(
    settings: ServerSettings, listener: socket.socket, cleanup: ExitStack
) -> None:
    url = replace(settings, host=listener.getsockname()[0]).url(settings.port)
    server = OwnedServer(url, owner_token(settings), sign_in_link(settings))
    try:
        cleanup.enter_context(published(server))
    except OSError as error:
        log.warning(
            "Your commands will need --token, since the owner's token cannot be left for them "
            "(%s). Set XDG_STATE_HOME to a folder that you can write.",
            error,
        )


def make_output_private() -> bool:
    """Closes a log file to other users, and says whether a token may now be printed."""
    try:
        output = os.fstat(sys.stdout.fileno())
        if stat.S_ISREG(output.st_mode):
            os.fchmod(sys.stdout.fileno(), output.st_mode & 0o700)
    except OSError:
        return False
    # This is how systemd says that the output goes to the journal, which whole groups can read.
    return os.environ.get("JOURNAL_STREAM") != f"{output.st_dev}:{output.st_ino}"
