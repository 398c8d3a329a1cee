"""Where an output listens for HTTP, and under which names."""

import logging
import re
import socket
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from sightd.core.secret import Secret

log = logging.getLogger(__name__)

MIN_SECRET_CHARACTERS = 12


def as_address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address("127.0.0.1" if text == "localhost" else text)
    except ValueError:
        return None


@dataclass(frozen=True, kw_only=True)
class ListenOptions:
    host: str = "127.0.0.1"
    port: int
    allowed_hosts: tuple[str, ...] = ()
    allow_unauthenticated: bool = False

    @property
    def certificate(self) -> tuple[Path, Path | None] | None:
        """For TLS: the certificate's file, and the key's if that is another."""
        return None

    @property
    def known_hosts(self) -> tuple[str, ...]:
        """The names to answer to, besides this machine's own."""
        return self.allowed_hosts

    @property
    def url(self) -> str:
        return self._url_of(self.host)

    @property
    def url_for_browsers(self) -> str:
        """`url`, but with a name in place of an address that stands for all."""
        address = as_address(self.host)
        if address and address.is_unspecified:
            return self._url_of(next(iter(self.allowed_hosts), f"{socket.gethostname().partition('.')[0]}.local"))
        return self.url

    def _url_of(self, host: str) -> str:
        return f"{'https' if self.certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def listens_on(self) -> tuple[IPv4Address | IPv6Address | None, int]:
        return as_address(self.host), self.port

    @property
    def is_loopback(self) -> bool:
        address = as_address(self.host)
        return address is not None and address.is_loopback

    def validate(self, secret: Secret | None, key: str) -> None:
        """Raises `ValueError`. `key` is the name of the option that holds `secret`."""
        if as_address(self.host) is None:
            raise ValueError("host: must be an IP address of this machine, or 0.0.0.0 for all of them")
        if not 1 <= self.port <= 65535:
            raise ValueError("port: must be from 1 to 65535")
        for name in self.allowed_hosts:
            if not (as_address(name) or re.fullmatch(r"[\w.-]+", name, re.ASCII)):
                raise ValueError("allowed_hosts: give whole names such as cams.example.org, with no scheme or port")
        if secret is not None and not secret.reveal():
            raise ValueError(f"{key}: is empty")
        if not (self.is_loopback or secret or self.allow_unauthenticated):
            raise ValueError(f"host: other machines can reach {self.host}; set {key}, or allow_unauthenticated: true")
        if secret and not self.is_loopback and len(secret.reveal()) < MIN_SECRET_CHARACTERS:
            problem = (
                f"other machines can guess the {key} of {self.url}, as it has under {MIN_SECRET_CHARACTERS} characters"
            )
            log.warning('%s; "openssl rand -hex 16" makes a good one', problem)
