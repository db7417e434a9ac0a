"""The address rule: which machines a stranger's URL may lead to."""

import asyncio
import socket
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from citewell.errors import Refused, TimedOut, Unavailable
from citewell.settings import Settings

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Ranges that some versions of Python call global, and the address of Azure's host agent.
_NOT_PUBLIC = [
    ip_network(text) for text in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "3fff::/20")
]
_REMEMBER_SECONDS = 30
# A look-up cannot be cancelled, so slow ones must not use up the loop's few threads.
_THREADS = ThreadPoolExecutor(32, thread_name_prefix="dns")
_known: dict[str, tuple[float, list[Address]]] = {}


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 one leads to, if it does."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def is_public(address: Address) -> bool:
    address = _unwrapped(address)
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in net for net in _NOT_PUBLIC)


def is_allowed(address: Address, networks: Iterable[Network]) -> bool:
    return is_public(address) or any(_unwrapped(address) in network for network in networks)


async def _look_up(host: str) -> list[Address]:
    try:
        return [ip_address(host)]
    except ValueError:
        pass
    if (known := _known.get(host)) and known[0] > time.monotonic():
        return known[1]
    answers = await asyncio.wrap_future(
        _THREADS.submit(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    )
    if len(_known) > 2000:
        _known.clear()
    addresses = list(dict.fromkeys(ip_address(answer[4][0]) for answer in answers))
    _known[host] = (time.monotonic() + _REMEMBER_SECONDS, addresses)
    return addresses


async def vet(host: str, settings: Settings, networks: Iterable[Network]) -> list[Address]:
    """The addresses to connect to; none if the name is for the proxy to look up.

    Connect to these and not to the name, whose next look-up may give another answer.
    """
    try:
        async with asyncio.timeout(settings.fetch_seconds):
            addresses = await _look_up(host)
    except (OSError, UnicodeError) as error:
        if settings.proxy_dns and settings.proxy_for(f"//{host}") and not host.endswith("localhost"):
            return []
        if settings.proxy:
            hint = "If only the proxy can look names up, set CITEWELL_PROXY_DNS=true."
            raise Refused(f"The name {host} was not found. {hint}", code="not_found") from error
        if isinstance(error, TimeoutError) or getattr(error, "errno", None) == socket.EAI_AGAIN:
            kind = TimedOut if isinstance(error, TimeoutError) else Unavailable
            raise kind(f"The name {host} could not be looked up. Check the network.") from error
        raise Refused(f"The name {host} was not found.", code="not_found") from error
    if not all(is_allowed(address, networks) for address in addresses):
        raise Refused(
            f"{host} is a private address. To reach it, list its network in CITEWELL_ALLOW_NETWORKS.",
            code="private_address",
        )
    return addresses
