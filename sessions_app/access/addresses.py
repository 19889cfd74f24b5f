"""Where a request comes from."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from django.conf import settings
from django.http import HttpRequest

Address = IPv4Address | IPv6Address


def client_address(request: HttpRequest) -> Address | None:
    """Find the client's address, reading `X-Forwarded-For` backwards past trusted proxies."""
    address = _parsed(request.META.get("REMOTE_ADDR", ""))
    for hop in reversed(request.headers.get("X-Forwarded-For", "").split(",")):
        if not (_is_a_proxy(address) and (earlier := _parsed(hop))):
            break
        address = earlier
    return address


def network_of(address: Address | None) -> str:
    """The network that counts as one client: with IPv6, a machine can choose among a whole /64."""
    if isinstance(address, IPv6Address):
        return str(ip_network((address, 64), strict=False))
    return str(address or "unknown")


def _is_a_proxy(address: Address | None) -> bool:
    return address is not None and any(address in each for each in settings.HARNESS_TRUSTED_PROXIES)


def _parsed(text: str) -> Address | None:
    try:
        address = ip_address(text.strip().partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
