"""Which addresses an untrusted URL may lead to."""

import socket
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from packline.core.links import Cause
from packline.download.errors import Unavailable

_NAT64 = ip_network("64:ff9b::/96")


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        # These reach the IPv4 address that they hold.
        translated = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(inner))
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


def parse_url(text: str, base: URL | None = None) -> URL:
    """`base` is the URL that redirected to it."""
    try:
        url = base.join(URL(text)) if base else URL(text)
        if url.scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    raise Unavailable(Cause.INVALID_URL, f"it {'redirects to' if base else 'is'} no valid http or https URL")


class PublicResolver(AbstractResolver):
    """The client connects to the very addresses that this has checked, so a second DNS answer cannot get past it."""

    def __init__(self, resolver: AbstractResolver, allowed_hosts: Collection[str]) -> None:
        self._resolver, self._allowed = resolver, frozenset(allowed_hosts)

    def _check(self, host: str, address: str) -> None:
        if host not in self._allowed and not is_public(address):
            raise Unavailable(Cause.PRIVATE_ADDRESS, f"{host} has no public address")

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        answers = await self._resolver.resolve(host, port, family)
        for answer in answers:
            self._check(host, answer["host"])
        return answers

    def check_literal(self, url: URL) -> None:
        """The client asks no resolver about a host that is written as a number."""
        host = url.raw_host or ""
        if ":" in host or host.replace(".", "").isdigit():
            try:
                self._check(host, host)
            except ValueError:
                raise Unavailable(Cause.INVALID_URL, "its host is no valid address") from None

    async def close(self) -> None:
        await self._resolver.close()
