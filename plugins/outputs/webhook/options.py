"""The webhook's keys."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Le

from sightd.core.errors import SightdError
from sightd.core.files import read_text
from sightd.core.secret import Secret
from sightd.plugins.outputs.common.name_lists import check_lists
from sightd.plugins.outputs.webhook.address import Address
from sightd.plugins.outputs.webhook.validation import check_reach

MAX_HEADERS = 32
MAX_HEADER_CHARACTERS = 4096
_MAX_CA_BYTES = 4 << 20
_OWN_HEADERS = ("connection", "content-length", "expect", "host", "idempotency-key", "transfer-encoding", "upgrade")


@dataclass(frozen=True)
class WebhookOptions:
    name_lists: ClassVar = ("cameras", "labels", "zones", "lines")

    url: Secret
    kinds: tuple[str, ...] | None = None
    phases: tuple[Literal["start", "update", "end", "instant"], ...] | None = None
    labels: tuple[str, ...] | None = None
    cameras: tuple[str, ...] | None = None
    zones: tuple[str, ...] | None = None
    lines: tuple[str, ...] | None = None
    token: Secret | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    ca_file: Path | None = None
    timeout: Annotated[float, Ge(0.1), Le(120)] = 10
    max_age: Annotated[float, Ge(1), Le(86_400)] = 300

    def __post_init__(self) -> None:
        try:
            address = Address(self.url.reveal())
        except ValueError as error:
            raise ValueError(f"url: {error}") from None
        check_lists(**{it: getattr(self, it) for it in ("kinds", "phases", "labels", "cameras", "zones", "lines")})
        check_reach(self.kinds, self.phases, zones=self.zones, lines=self.lines)
        _check_headers(self.headers)
        if self.token and not re.fullmatch(r"[!-~]+", self.token.reveal()):
            raise ValueError('token: expected the token alone, in ASCII with no space; "Bearer" is put before it')
        if sum(map(bool, (address.login, self.token, "authorization" in map(str.lower, self.headers)))) > 1:
            raise ValueError('give only one of "token", a login in the URL, and an Authorization header')
        if self.ca_file and address.scheme != "https":
            raise ValueError("ca_file: it is of use only with an https URL")
        if self.ca_file:
            try:
                trusting(self.ca_file)
            except SightdError as error:
                raise ValueError(f"ca_file: {error}") from None


def trusting(ca_file: Path | None) -> ssl.SSLContext:
    """That file's authorities alone, or else the system's."""
    if ca_file is None:
        return ssl.create_default_context()
    # OpenSSL would wait for ever on a pipe, and names no file in its errors.
    read_text(ca_file, _MAX_CA_BYTES, SightdError)
    try:
        return ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError:
        raise SightdError(f"{ca_file} holds no certificate in PEM form") from None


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
