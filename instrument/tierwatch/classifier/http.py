"""HTTP requests, judged by method and address."""

from tierwatch.classifier import files
from tierwatch.classifier.findings import Findings
from tierwatch.classifier.inference import is_credential_address
from tierwatch.classifier.names import MAX_NAME_CHARS
from tierwatch.classifier.regex import lazy_regex

# urlsplit refuses an address in which a password has been replaced by "[REDACTED]".
_HOST = lazy_regex(r"(?:[\w+:.-]+://)?(?:[^/?#\\\s]*@)?(\[[0-9a-fA-F:.]+\]|[^/:?#\\\s]*)")
_LOOPBACK = lazy_regex(r"([\w-]+\.)*localhost|127(\.\d+){3}|0\.0\.0\.0|::1")
_SEARCH = lazy_regex(
    r"[^?#]*/(_(search|msearch|count|mget|analyze|field_caps|validate/query|cluster/allocation/explain)"
    r"|api/v1/query_range)/?(\?|$)"
)
_GRAPHQL_QUERY = lazy_regex(r'(?:^query=|"query"\s*:\s*")\s*(?:query\b|\{)')
SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "PROPFIND")


def host_of(address: str) -> str:
    """The host in a URL, in `user@host:path` or in `host:port`."""
    match = _HOST.match(address, 0, 8 * MAX_NAME_CHARS)
    host = match[1].strip("[]").rstrip(".") if match else ""
    return host if "$" in host else host.lower()


def request(found: Findings, method: str, url: str, subject: str, body: str = "") -> None:
    found.spend()
    if url.startswith("file:"):
        (files.read if method.upper() in SAFE_METHODS else files.write)(found, url, subject)
        return
    method, host = method.upper(), host_of(url) or "localhost"
    found.hosts.add(host)
    reads = method in SAFE_METHODS or (method == "POST" and _is_read_only_post(url, body))
    if is_credential_address(url):
        kind = "secret" if reads else "mint"
    elif reads:
        kind = "query"
    elif _LOOPBACK.fullmatch(host):
        kind = "propose"
    else:
        kind = "destroy" if method == "DELETE" else "send"
    found.add(kind, f"host:{host}", subject, places=(host,), detail=method)


def _is_read_only_post(url: str, body: str) -> bool:
    """Whether a POST only reads, as an Elasticsearch search or a GraphQL query does."""
    if _SEARCH.match(url):
        return True
    return "graphql" in url and bool(_GRAPHQL_QUERY.search(body)) and "mutation" not in body
