"""Checks the Host and Origin headers, so that a page from elsewhere cannot use a visitor's browser to get in."""

import re
import socket

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from sightd.core.errors import excerpt
from sightd.plugins.outputs.common.http.options import ListenOptions, as_address

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d{1,5})?", re.ASCII)


def check_host_and_origin(headers: Headers, options: ListenOptions) -> None:
    allowed = {name.lower().rstrip(".") for name in options.known_hosts}
    host = headers.get("host", "").lower()
    if _name_in(host) not in allowed and not _is_this_machine(_name_in(host), options):
        raise HTTPException(403, f"the Host {excerpt(host, 80)} is not known here; add its name to allowed_hosts")
    origin = headers["origin"].lower().partition("://")[2] if "origin" in headers else host
    # A reverse proxy may have put its own target in Host.
    if origin != host and _name_in(origin) not in allowed:
        raise HTTPException(403, "requests from a page of another Origin are refused")


def _name_in(authority: str) -> str:
    match = _AUTHORITY.fullmatch(authority)
    return (match[1] or match[2]) if match else ""


def _is_this_machine(name: str, options: ListenOptions) -> bool:
    # Only a name can be pointed here by someone else's DNS, so an address needs no list.
    if address := as_address(name):
        return address.is_loopback or not options.is_loopback
    machine = socket.gethostname().lower()
    short = machine.partition(".")[0]
    return not options.is_loopback and name in (machine, short, f"{short}.local")
