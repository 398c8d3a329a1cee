"""The keys of every network camera."""

import re
from dataclasses import dataclass
from pathlib import Path

from sightd.core.secret import Secret


@dataclass(frozen=True, kw_only=True)
class NetworkOptions:
    username: Secret | None = None
    password: Secret | None = None
    skip_damaged: bool = True
    ca_file: Path | None = None
    """The certificate authorities to trust, in place of the system's."""
    fingerprint: str | None = None
    """The SHA-256 of the one certificate to trust, whatever its issuer, names and dates."""

    def __post_init__(self) -> None:
        if self.fingerprint is not None and not re.fullmatch(r"([0-9a-fA-F]{2}[: ]?){32}", self.fingerprint):
            raise ValueError("fingerprint: expected a certificate's SHA-256, which is 64 hexadecimal digits")
        if self.fingerprint and self.ca_file:
            raise ValueError('fingerprint: it takes the place of "ca_file"; keep one')
