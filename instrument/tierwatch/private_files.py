"""Where tierwatch keeps its files on the agent's machine. Only their owner can read them."""

import os
import stat
import sys
from pathlib import Path


def make_private(root: Path) -> None:
    if sys.platform == "win32":
        raise OSError("the spool needs POSIX file locks")
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = root.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        raise PermissionError(f"{root} is not a folder of this user")
    if found.st_mode & 0o077:
        root.chmod(0o700)


def write_atomically(path: Path, text: str, *, sync: bool = False) -> None:
    """Replace the file whole or not at all. With `sync`, the text also survives a power cut."""
    draft = path.with_suffix(f".{os.urandom(4).hex()}")
    try:
        draft.touch(mode=0o600)
        with draft.open("w") as stream:
            stream.write(text)
            if sync:
                stream.flush()
                os.fsync(stream.fileno())
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def state_folder(name: str, override: str | None = None) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    # Path.expanduser raises for a user with no home, as in many containers.
    return Path(os.path.expanduser(override or f"{state}/tierwatch/{name}"))  # noqa: PTH111
