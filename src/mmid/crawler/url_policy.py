"""Protection against server-side request forgery: a crawled page cannot direct requests at the user's network."""

import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import httpx

from mmid.errors import ItemError

_NAT64_NETWORK = ip_network("64:ff9b::/96")

TraceHook = Callable[[str, dict[str, Any]], None]


def parse_http_url(text: str) -> httpx.URL:
    """Return the URL without its fragment. Any other scheme, or credentials, raise `ItemError`."""
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text).copy_with(fragment=None)
        if url.scheme in ("http", "https") and url.host and not url.userinfo and 0 < (url.port or 80) < 2**16:
            return url
    raise ItemError("is refused: only http and https URLs without credentials are fetched", code="unsupported_url")


def classify_ip_address(text: str) -> str:
    """Return the scope: "loopback", "link-local", "private" or "public"."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        address = IPv4Address(address.packed[-4:]) if address in _NAT64_NETWORK else address.ipv4_mapped or address
    if address.is_loopback:
        return "loopback"
    if address.is_link_local:
        return "link-local"
    return "public" if address.is_global and not address.is_multicast else "private"


class UrlPolicy:
    """Allows public IP addresses, and those in the same scope as a URL that the user passed."""

    def __init__(self, user_urls: Iterable[httpx.URL]) -> None:
        user_addresses = [address for url in user_urls for address in _resolve_host(url)]
        self._allowed_scopes = {"public", *map(classify_ip_address, user_addresses)}

    def check_url(self, url: httpx.URL) -> None:
        for address in _resolve_host(url):
            self._check_ip_address(address)

    def create_connection_check(self, url: httpx.URL) -> TraceHook:
        """Return an httpx trace hook that checks the connected peer, since DNS may answer differently a second time."""
        is_direct = False

        def check_connection(event: str, details: dict[str, Any]) -> None:
            nonlocal is_direct
            if event == "connection.connect_tcp.started":
                is_direct = details["host"] == url.raw_host.decode()  # otherwise the peer is the user's proxy
            elif event == "connection.connect_tcp.complete" and is_direct:
                stream = details["return_value"]
                try:
                    self._check_ip_address(stream.get_extra_info("server_addr")[0])
                except ItemError:
                    stream.close()
                    raise

        return check_connection

    def _check_ip_address(self, address: str) -> None:
        scope = classify_ip_address(address)
        if scope not in self._allowed_scopes:
            message = f"is refused: {address} is a {scope} address, and --base-url is not {scope}"
            raise ItemError(message, code="forbidden_address")


def _resolve_host(url: httpx.URL) -> list[str]:
    try:
        entries = socket.getaddrinfo(url.raw_host.decode(), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []  # a proxy may resolve the name; otherwise the request fails with its own error
    return [str(socket_address[0]) for *_, socket_address in entries]
