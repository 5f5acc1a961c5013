"""The HTTP client for an upstream server."""

from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from tierwatch.api.https_proxy import DIRECT_TO_LOOPBACK

_CONNECT_SECONDS = 10


def http_client(headers: dict[str, str]) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        headers=headers,
        mounts=DIRECT_TO_LOOPBACK,
        # A tool may take hours, and every open stream holds a connection.
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        limits=httpx2.Limits(max_connections=None),
        # A cookie that one client was given must not go out with another's requests.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
    )
