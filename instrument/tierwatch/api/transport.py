"""HTTP to a tierwatch server, on http.client: a hook cannot afford to import urllib3.

Even http.client loads only with the first request, which a hook's own process seldom makes.
"""

from __future__ import annotations

import json
import os
import socket
import time
from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode, urlsplit

if TYPE_CHECKING:
    from http.client import HTTPConnection, HTTPResponse

DEFAULT_URL = "http://127.0.0.1:4318"
# With this, the server can tell an admin which machines have stopped reporting.
MACHINE_HEADER = "tierwatch-machine"
JSON = "application/json"
PROTOBUF = "application/x-protobuf"


class TransportError(Exception):
    """A request failed. Its text is fit to show to a person."""


class Unreachable(TransportError):
    """No usable answer came. The request may or may not have arrived."""


class ApiError(TransportError):
    """The server answered with an error."""

    def __init__(self, status: int, message: str, retry_after: float | None = None) -> None:
        super().__init__(status, message, retry_after)
        self.status = status
        self.message = message
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.message} (HTTP {self.status})"


class Transport:
    """Keeps connections alive. Safe to share among threads and to use after a fork.

    With no token, a request that needs one is sent again with the owner's, if this user runs the
    server. Code that makes requests for other people must pass `as_owner=False`.
    """

    def __init__(
        self, url: str, token: str | None = None, timeout: float = 10.0, *, as_owner: bool = True
    ) -> None:
        parts = urlsplit(url.strip())
        if "@" in parts.netloc:
            raise ValueError("the server's address must not hold a user or password: use a token")
        if parts.scheme not in ("http", "https") or not parts.hostname or " " in parts.geturl():
            raise ValueError(f"{url!r} is not a server address such as {DEFAULT_URL}")
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the token holds characters that no token has: copy it again")
        self._secure = parts.scheme == "https"
        self._address = parts.hostname, parts.port or (443 if self._secure else 80)
        self._prefix = parts.path.rstrip("/")
        signed = {"Authorization": f"Bearer {token}", MACHINE_HEADER: quote(socket.gethostname())}
        self._headers = signed if token else {}
        self._as_owner = as_owner and not token
        self._idle: list[HTTPConnection] = []
        self._pid = os.getpid()
        self.url = f"{parts.scheme}://{parts.netloc}{self._prefix}"
        self.timeout = timeout

    def request(
        self,
        method: str,
        path: str,
        *,
        body: bytes | None = None,
        content_type: str = JSON,
        params: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> bytes:
        """The body of a 2xx answer. Parameters that are None are left out."""
        from http.client import HTTPException

        given = {name: value for name, value in (params or {}).items() if value is not None}
        target = self._prefix + path + (f"?{urlencode(given, doseq=True)}" if given else "")
        headers = self._headers if body is None else self._headers | {"Content-Type": content_type}
        seconds = self.timeout if timeout is None else timeout
        try:
            response, content = self._exchange(method, target, body, headers, seconds)
            if response.status == 401 and (owner := self._owners_transport()):
                with closing(owner):
                    headers = headers | owner._headers
                    response, content = owner._exchange(method, target, body, headers, seconds)
        except TimeoutError as error:
            raise Unreachable(f"{self.url} did not answer within {seconds:g} s") from error
        except (OSError, HTTPException) as error:
            cause = getattr(error, "strerror", None) or repr(error)
            raise Unreachable(f"cannot reach {self.url}: {cause}") from error
        if response.status >= 300:
            raise ApiError(response.status, _message(response, content), _retry_after(response))
        return content

    def json(
        self,
        method: str,
        path: str,
        payload: Any = None,
        *,
        params: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Send and receive JSON. An empty answer gives None."""
        body = None if payload is None else json.dumps(payload).encode()
        content = self.request(method, path, body=body, params=params, timeout=timeout)
        try:
            return json.loads(content) if content else None
        except ValueError as error:
            raise Unreachable(f"{self.url} did not answer in JSON: is it tierwatch?") from error

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _owners_transport(self) -> Transport | None:
        from tierwatch.api.owner import owned_server

        server = owned_server(self.url) if self._as_owner else None
        return Transport(server.url, server.token) if server else None

    def _new_connection(self) -> HTTPConnection:
        if self._secure:
            from tierwatch.api.https_proxy import https_connection

            return https_connection(*self._address)
        from http.client import HTTPConnection

        return HTTPConnection(*self._address)

    def _exchange(
        self, method: str, target: str, body: bytes | None, headers: dict[str, str], timeout: float
    ) -> tuple[HTTPResponse, bytes]:
        if self._pid != os.getpid():
            self.close()  # This closes only the child's copies of the parent's sockets.
            self._pid = os.getpid()
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._new_connection()
            connection.timeout = timeout
            if reused := connection.sock is not None:
                connection.sock.settimeout(timeout)
            try:
                connection.request(method, target, body, headers)
                response = connection.getresponse()
                content = response.read()
            except BaseException as error:
                connection.close()
                # Servers close idle connections, which shows only on the next use.
                if reused and isinstance(error, OSError) and not isinstance(error, TimeoutError):
                    continue
                raise
            self._idle.append(connection)
            return response, content


def _message(response: HTTPResponse, content: bytes) -> str:
    if response.headers.get_content_type() == PROTOBUF:
        return _status_message(content) or response.reason
    try:
        answer = json.loads(content)
        detail = answer.get("detail") or answer["message"]
    except (ValueError, AttributeError, KeyError):
        return response.reason
    return detail if isinstance(detail, str) else json.dumps(detail)


def _status_message(content: bytes) -> str:
    """Read the message of a google.rpc.Status, whose package is not in the base install."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.message import DecodeError
    from google.protobuf.unknown_fields import UnknownFieldSet

    try:
        fields = UnknownFieldSet(Empty.FromString(content))
    except DecodeError:
        return ""
    texts = (fields[i].data for i in range(len(fields)) if fields[i].field_number == 2)
    return next((text.decode(errors="replace") for text in texts if isinstance(text, bytes)), "")


def _retry_after(response: HTTPResponse) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    value = response.getheader("Retry-After", "").strip()
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    date = parsedate_tz(value)
    return max(0.0, mktime_tz(date) - time.time()) if date else None
