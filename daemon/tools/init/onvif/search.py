"""Asks the local network, by WS-Discovery, which cameras are there."""

import shlex
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote

import httpx

from sightd.core.errors import SightdError, printable

SEARCH_SECONDS = 4.0
_CAMERA_TYPE = "http://www.onvif.org/ver10/network/wsdl", "NetworkVideoTransmitter", "dn"
_NAMING_SCOPES = ("onvif://www.onvif.org/name/", "onvif://www.onvif.org/hardware/")


@dataclass(frozen=True)
class Device:
    name: str
    urls: tuple[httpx.URL, ...]
    """Those of its device service, the likeliest to work first."""


def search() -> list[Device]:
    try:
        from wsdiscovery import QName
        from wsdiscovery.discovery import ThreadedWSDiscovery
    except ImportError as cause:
        command = shlex.join([sys.executable, "-m", "pip", "install", "sightd[onvif]"])
        raise SightdError(f"--discover lacks a library ({cause}); install it with: {command}") from None

    # Some cameras answer with the request's own message id, which would otherwise count as an echo.
    discovery = ThreadedWSDiscovery(relates_to=True)
    try:
        discovery.start()
    except OSError as cause:
        raise SightdError(f"cannot search the network on UDP port 3702: {cause.strerror}") from None
    try:
        services = discovery.searchServices([QName(*_CAMERA_TYPE)], timeout=SEARCH_SECONDS)
    finally:
        discovery.stop()
    devices = (
        Device(_name(scope.getValue() for scope in service.getScopes()), _urls(service.getXAddrs()))
        for service in services
    )
    return sorted((device for device in devices if device.urls), key=lambda device: str(device.urls[0]))


def _name(scopes: Iterable[str]) -> str:
    words = [scope.removeprefix(start) for scope in scopes for start in _NAMING_SCOPES if scope.startswith(start)]
    return printable(" ".join(dict.fromkeys(unquote(" ".join(words)).split())))[:60] or "a camera"


def _urls(addresses: Iterable[str]) -> tuple[httpx.URL, ...]:
    urls = []
    for address in addresses:
        try:
            url = httpx.URL(address)
        except httpx.InvalidURL:
            continue
        if url.scheme in ("http", "https") and url.host:
            urls.append(url)
    # Cameras also list link-local and IPv6 addresses, which this machine may have no route to.
    return tuple(sorted(urls, key=lambda url: (url.host.startswith("169.254.") or ":" in url.host, url.scheme)))
