"""Names the person who runs a hook, a proxy or a sandbox."""

import os
import pwd


def login_name() -> str:
    """Not from $USER or $LOGNAME, which a project's settings can change for its tools."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container may run under a user id that has no name.
        return f"uid-{os.getuid()}"
