"""Why the server will not do what was asked. Each has its HTTP status."""

from typing import ClassVar


class Refused(Exception):
    status: ClassVar[int]
    headers: ClassVar[dict[str, str]] = {}


class BadBody(Refused):
    status = 400


class Unauthenticated(Refused):
    status = 401
    headers = {"WWW-Authenticate": "Bearer"}


class Forbidden(Refused):
    status = 403


class NotFound(Refused):
    status = 404


class Conflict(Refused):
    status = 409


class TooLarge(Refused):
    status = 413


class Unsupported(Refused):
    status = 415


class Invalid(Refused):
    status = 422


class Unavailable(Refused):
    """The server cannot do it now. OTLP senders retry a 503, but drop their spans on a 500."""

    status = 503
    headers = {"Retry-After": "1"}
