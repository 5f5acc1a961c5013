"""How a command fails: raise one of these, and the user sees its message and nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager


class Failed(Exception):
    """A check failed, or the work could not be done."""

    status = 1


class BadInput(Failed):
    """The usage or the input was wrong."""

    status = 2


@contextmanager
def needs_server_extra() -> Iterator[None]:
    """Put this around the imports of a server command, which a base install cannot satisfy."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("tierwatch"):
            raise
        raise Failed(
            f"this command needs the server extra ({error.name} is missing): "
            'pip install "tierwatch[server]"'
        ) from error


def explain(error: Exception) -> Failed:
    from tierwatch.api.transport import ApiError, TransportError, Unreachable
    from tierwatch.hooks.options import HookError
    from tierwatch.policy.document import PolicyError

    match error:
        case Failed():
            return error
        case PolicyError() | ApiError(status=400 | 422):
            return BadInput(str(error))
        case HookError():  # `hook install` or `remove` could not read the host's settings.
            return BadInput(f"{error}. Nothing was changed.")
        case ApiError(status=401 | 403):
            return Failed(
                f"{error}. The token is taken from --token or TIERWATCH_TOKEN, or else from "
                "`tierwatch login`, which only reads unless it is given --decide."
            )
        case Unreachable():
            return Failed(f"{error}. Start `tierwatch serve`, or give its address with --url.")
        case TransportError():
            return Failed(str(error))
        case FileNotFoundError() | IsADirectoryError() | NotADirectoryError() if error.filename:
            return BadInput(f"{error.filename}: {error.strerror}")
        case OSError():
            return Failed(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return Failed(
        f"unexpected {type(error).__name__}: {error}. TIERWATCH_DEBUG=1 shows the traceback."
    )
