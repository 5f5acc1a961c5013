"""Folders that only the current user can read."""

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
