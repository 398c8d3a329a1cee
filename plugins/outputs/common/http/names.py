"""Which Host and Origin headers are ours, so that a page from elsewhere cannot use a visitor's browser to get in."""

import re
import socket

from starlette.datastructures import Headers

from sightd.core.errors import excerpt
from sightd.plugins.outputs.common.http.options import ListenOptions, as_address

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d{1,5})?", re.ASCII)


def _name_in(authority: str) -> str | None:
    match = _AUTHORITY.fullmatch(authority)
    return (match[1] or match[2]) if match else None


class OwnNames:
    def __init__(self, options: ListenOptions) -> None:
        self._is_exposed = not options.is_loopback
        self._allowed = {name.lower().rstrip(".") for name in options.allowed_hosts}
        machine = socket.gethostname().lower()
        short = machine.partition(".")[0]
        self._machine = {machine, short, f"{short}.local"} if self._is_exposed else set()

    def objection(self, headers: Headers) -> str | None:
        host = headers.get("host", "").lower()
        if not self._is_ours(_name_in(host)):
            return f"the Host {excerpt(host, 80)} is not known here; add its name to allowed_hosts"
        if "origin" in headers:
            origin = headers["origin"].lower().partition("://")[2]
            # A reverse proxy may have put its own target in Host.
            if origin != host and _name_in(origin) not in self._allowed:
                return "requests from a page of another Origin are refused"
        return None

    def _is_ours(self, name: str | None) -> bool:
        if name is None:
            return False
        if name in self._allowed or name in self._machine:
            return True
        # Only a name can be pointed here by someone else's DNS, so an address needs no list.
        address = as_address(name)
        return address is not None and (self._is_exposed or address.is_loopback)
