"""What `tierwatch login` leaves on this machine: a private file for each server.

The file holds the person's session, for their commands, and a token for each coding agent's hook.
Each is sent only to the address that it came from.
"""

import json
from pathlib import Path
from typing import NamedTuple

from tierwatch.digests import digest
from tierwatch.private_files import make_private, state_folder, write_atomically


class Login(NamedTuple):
    session: str = ""
    # The name under which this machine got the tokens below.
    machine: str = ""
    # The keys are the names of agents.
    hook_tokens: dict[str, str] = {}


def saved_login(url: str) -> Login:
    try:
        return Login(**json.loads(_path(url).read_bytes()))
    except (OSError, ValueError, TypeError):
        return Login()


def save_login(url: str, login: Login) -> None:
    if login == Login():
        _path(url).unlink(missing_ok=True)
    else:
        make_private(logins_folder())
        write_atomically(_path(url), json.dumps(login._asdict()), sync=True)


def logins_folder() -> Path:
    return state_folder("logins")


def _path(url: str) -> Path:
    return logins_folder() / f"{digest(url.strip().rstrip('/'))}.json"
