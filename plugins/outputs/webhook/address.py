"""Takes a webhook's URL apart. No message here repeats any of it."""

import base64
import re
from urllib.parse import quote, unquote_to_bytes, urlsplit

from sightd.core.secret import Secret

_PORTS = {"http": 80, "https": 443}
_FORM = (
    "expected http://host:port/path or https://...; in a login or a path, "
    "write @ as %40, # as %23 and a space as %20, and in a login also / as %2F and ? as %3F"
)


class Address:
    """Raises `ValueError`. As text, it is the scheme, host and port alone."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            self.host, port = (parts.hostname or "").encode("idna").decode(), parts.port
        except ValueError:
            raise ValueError(_FORM) from None
        rest = f"{parts.path or '/'}{'?' if parts.query else ''}{parts.query}"
        # "user:12/ab@host" parses, with a piece of the password as the port.
        is_cut_in_login = ":" in parts.netloc and "@" in rest
        is_sound = parts.scheme in _PORTS and port != 0 and re.fullmatch(r"[\w.:%-]+", self.host)
        if not is_sound or is_cut_in_login or not url.isprintable() or re.search("[ #]", url):
            raise ValueError(_FORM)
        self.scheme, self.port = parts.scheme, port or _PORTS[parts.scheme]
        self._bracketed = f"[{self.host}]" if ":" in self.host else self.host
        self.authority = self._bracketed if self.port == _PORTS[self.scheme] else f"{self._bracketed}:{self.port}"
        self.target = Secret(quote(rest, safe="%/?:@!$&'()*+,;=[]"))
        login = unquote_to_bytes(f"{parts.username or ''}:{parts.password or ''}")
        self.login = None if login == b":" else Secret(base64.b64encode(login).decode())

    def __str__(self) -> str:
        return f"{self.scheme}://{self._bracketed}:{self.port}"
