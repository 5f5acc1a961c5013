"""Sends HTTP requests to receivers, and keeps their URLs and keys out of logs and errors."""

import logging
from collections.abc import Mapping
from functools import cache

import httpx

from tierwatch.api.https_proxy import DIRECT_TO_LOOPBACK
from tierwatch_alerts.notify.notification import DeliveryError
from tierwatch_collector.common.secret_sources import secret_at

TIMEOUT_SECONDS = 10


def read_secret(source: str) -> str:
    """The value behind `env:NAME` or `file:PATH`. A file is read each time, for rotation."""
    try:
        return secret_at(source)
    except ValueError as error:
        raise DeliveryError(str(error)) from None


def silence_loggers(*loggers: str) -> None:
    """Turns off the loggers of libraries that log the URLs that they call."""
    for name in loggers:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)


def post(url: str, body: bytes, headers: Mapping[str, str] | None = None) -> None:
    """Posts JSON. A redirect is a failure, and the answer's body is never read."""
    all_headers = {"Content-Type": "application/json", **(headers or {})}
    try:
        with _client().stream("POST", url, content=body, headers=all_headers) as response:
            if not response.is_success:
                raise DeliveryError(f"it answered HTTP {response.status_code}")
    except httpx.TimeoutException:
        raise DeliveryError(f"it did not answer within {TIMEOUT_SECONDS} s") from None
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError):
        raise DeliveryError("its URL is not an http or https address") from None
    except httpx.HTTPError as error:
        raise DeliveryError(f"it could not be reached ({root_cause(error)})") from None


@cache
def _client() -> httpx.Client:
    silence_loggers("httpx", "httpcore")
    return httpx.Client(
        timeout=TIMEOUT_SECONDS, headers={"User-Agent": "tierwatch"}, mounts=DIRECT_TO_LOOPBACK
    )


def root_cause(error: BaseException) -> str:
    """The root error's type, such as ConnectionRefusedError. Its text may name the host."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return type(error).__name__
