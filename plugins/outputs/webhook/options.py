"""The webhook's keys. No error here repeats any part of the URL or a header's value."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import httpx
from annotated_types import Ge, Le, MinLen

from sightd.core.errors import SightdError
from sightd.core.files import read_text
from sightd.core.secret import Secret
from sightd.plugins.delivery import DAY
from sightd.plugins.outputs.common.choice import check_choice
from sightd.plugins.outputs.common.filter import Names

MAX_HEADERS = 32
MAX_HEADER_CHARACTERS = 4096
_MAX_CA_BYTES = 4 << 20
_OWN_HEADERS = ("connection", "content-length", "expect", "host", "idempotency-key", "transfer-encoding", "upgrade")
_PORTS = {"http": 80, "https": 443}
_URL_FORM = (
    "url: expected http://host:port/path or https://...; in a login or a path, "
    "write @ as %40, # as %23 and a space as %20, and in a login also / as %2F and ? as %3F"
)


@dataclass(frozen=True)
class WebhookOptions:
    name_lists: ClassVar = ("cameras", "labels", "zones", "lines")

    url: Secret
    kinds: Names | None = None
    phases: Annotated[tuple[Literal["start", "update", "end", "instant"], ...], MinLen(1)] | None = None
    labels: Names | None = None
    cameras: Names | None = None
    zones: Names | None = None
    lines: Names | None = None
    token: Secret | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    ca_file: Path | None = None
    timeout: Annotated[float, Ge(0.1), Le(120)] = 10
    max_age: Annotated[float, Ge(1), Le(7 * DAY)] = DAY

    def __post_init__(self) -> None:
        url = parse_url(self.url.reveal())
        check_choice(self.kinds, self.phases, self.zones, self.lines)
        _check_headers(self.headers)
        if self.token and not re.fullmatch(r"[!-~]+", self.token.reveal()):
            raise ValueError('token: expected the token alone, in ASCII with no space; "Bearer" is put before it')
        if sum(map(bool, (url.userinfo, self.token, "authorization" in map(str.lower, self.headers)))) > 1:
            raise ValueError('give only one of "token", a login in the URL, and an Authorization header')
        if self.ca_file:
            if url.scheme != "https":
                raise ValueError("ca_file: it is of use only with an https URL")
            _check_ca_file(self.ca_file)


def parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
        has_host = bool(url.host) and re.fullmatch(rb"[\w.:%-]+", url.raw_host)
    except (httpx.InvalidURL, ValueError):
        raise ValueError(_URL_FORM) from None
    # "user:12/ab@host" parses, with a piece of the password as the port.
    is_cut_in_login = re.match(r"\w+://[^/?]*:[^/?]*[/?].*@", text)
    has_server = url.scheme in _PORTS and has_host and (url.port is None or 0 < url.port < 65_536)
    if not has_server or is_cut_in_login or not text.isprintable() or re.search("[ #]", text):
        raise ValueError(_URL_FORM)
    return url


def origin_of(url: httpx.URL) -> str:
    """The scheme, host and port, which are all that the log may show."""
    host = url.raw_host.decode()
    return f"{url.scheme}://{f'[{host}]' if ':' in host else host}:{url.port or _PORTS[url.scheme]}"


def _check_ca_file(path: Path) -> None:
    try:
        # OpenSSL would wait for ever on a pipe, and names no file in its errors.
        read_text(path, _MAX_CA_BYTES, SightdError)
        ssl.create_default_context(cafile=path)
    except SightdError as error:
        raise ValueError(f"ca_file: {error}") from None
    except ssl.SSLError:
        raise ValueError(f"ca_file: {path} holds no certificate in PEM form") from None


def _check_headers(headers: dict[str, str]) -> None:
    if len(headers) > MAX_HEADERS:
        raise ValueError(f"headers: {len(headers)} are more than the limit of {MAX_HEADERS}")
    if len(set(map(str.lower, headers))) < len(headers):
        raise ValueError("headers: two names differ only in case")
    for name, value in headers.items():
        # A slip may have joined a secret value to the name, so a bad one is not repeated.
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,100}", name):
            raise ValueError("headers: a name may hold only up to 100 letters, digits, -, _ and .")
        if name.lower() in _OWN_HEADERS:
            raise ValueError(f'headers: "{name}" is not for a configuration to set')
        if len(value) > MAX_HEADER_CHARACTERS or not re.fullmatch(r"[ -~]*", value):
            raise ValueError(f'headers: "{name}" must be one line of up to {MAX_HEADER_CHARACTERS:,} ASCII characters')
