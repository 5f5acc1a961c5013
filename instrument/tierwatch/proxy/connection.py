"""The HTTP client for an upstream server."""

from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

_CONNECT_SECONDS = 10


def http_client(headers: dict[str, str]) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        headers=headers,
        # A proxy in the environment cannot reach this machine, and would read the headers.
        mounts={f"all://{host}": None for host in ("localhost", "127.0.0.1", "[::1]")},
        # A tool may take hours, and every open stream holds a connection.
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        limits=httpx2.Limits(max_connections=None),
        # A cookie that one client was given must not go out with another's requests.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
    )
