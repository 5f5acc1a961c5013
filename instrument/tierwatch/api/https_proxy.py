"""Connects to an HTTPS server, through the proxy in HTTPS_PROXY if there is one.

The proxy gets only a CONNECT request, and TLS runs from here to the server. So the proxy sees
neither the token nor a call. Plain HTTP would show it both, and never goes through a proxy.
"""

from base64 import b64encode
from contextlib import suppress
from http.client import HTTPSConnection
from ipaddress import ip_address, ip_network
from urllib import request
from urllib.parse import unquote, urlsplit

# For httpx's `mounts`. A proxy cannot reach this machine's loopback, and would read the headers.
DIRECT_TO_LOOPBACK = {f"all://{host}": None for host in ("localhost", "127.0.0.1", "[::1]")}
_BAD_PROXY = "HTTPS_PROXY must be an address such as http://proxy.example:3128"


def https_connection(host: str, port: int) -> HTTPSConnection:
    """Raises OSError if the proxy's address cannot be used."""
    proxies = request.getproxies_environment()
    address = proxies.get("https", "").strip()
    if not address or _is_direct(host, port, proxies.get("no", "")):
        return HTTPSConnection(host, port)
    try:
        proxy = urlsplit(address if "://" in address else f"http://{address}")
        if proxy.scheme != "http" or not proxy.hostname:
            raise ValueError
        connection = HTTPSConnection(proxy.hostname, proxy.port or 80)
    except ValueError:
        # The address is not repeated, because it may hold a password.
        raise OSError(0, _BAD_PROXY) from None
    headers = {}
    if proxy.username:
        login = unquote(f"{proxy.username}:{proxy.password or ''}")
        headers["Proxy-Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
    connection.set_tunnel(host, port, headers)
    return connection


def _is_direct(host: str, port: int, no_proxy: str) -> bool:
    """NO_PROXY lists domains, addresses and networks. The first two may have a port."""
    entries = no_proxy.lower().replace(",", " ").split()
    if "*" in entries:
        return True
    with suppress(ValueError):
        address = ip_address(host)
        if address.is_loopback:
            return True
        for entry in entries:
            with suppress(ValueError):
                if address in ip_network(entry.strip("[]"), strict=False):
                    return True
    domains = tuple(f".{entry.lstrip('*.')}" for entry in ("localhost", *entries))
    return f".{host}".endswith(domains) or f".{host}:{port}".endswith(domains)
