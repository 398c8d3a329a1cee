"""The keys of `outputs.mqtt`."""

import functools
import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from annotated_types import Ge, Le

from sightd.core.secret import Secret
from sightd.plugins.outputs.mqtt.names import board_id, default_node

PLAIN_PORT, TLS_PORT = 1883, 8883
NODE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
DISCOVERY_PREFIX = re.compile(r"(?!sightd(/|$))[A-Za-z0-9_-]{1,64}(/[A-Za-z0-9_-]{1,64}){0,3}")
_HOST = re.compile(r"([\w-]{1,63}\.){0,16}[\w-]{1,63}\.?|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(%[\w.-]+)?")
FILE_KEYS = ("ca_file", "cert_file", "key_file")


@dataclass(frozen=True)
class MqttOptions:
    host: str
    port: Annotated[int, Ge(1), Le(65_535)] | None = None
    username: str | None = None
    password: Secret | None = None
    tls: bool | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    node: str | None = None
    discovery: bool = True
    discovery_prefix: str = "homeassistant"
    pictures: bool = True

    def __post_init__(self) -> None:
        if not _HOST.fullmatch(self.host):
            raise ValueError("host: expected a name or an address alone; port, tls, username and password are keys")
        if self.password and not self.username:
            raise ValueError("password: it needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file: it needs a cert_file")
        if self.tls is False and (file_key := next((key for key in FILE_KEYS if getattr(self, key)), None)):
            raise ValueError(f"{file_key}: it has no use with tls: false")
        if self.node is not None and not NODE_NAME.fullmatch(self.node):
            raise ValueError("node: expected up to 64 letters, digits, - and _, starting with a letter or digit")
        if not DISCOVERY_PREFIX.fullmatch(self.discovery_prefix):
            raise ValueError('discovery_prefix: expected a topic such as "homeassistant", outside "sightd"')

    @property
    def uses_tls(self) -> bool:
        return bool(self.ca_file or self.cert_file or self.port == TLS_PORT) if self.tls is None else self.tls

    @property
    def broker_port(self) -> int:
        return self.port or (TLS_PORT if self.uses_tls else PLAIN_PORT)

    @property
    def broker(self) -> str:
        return f"[{self.host}]:{self.broker_port}" if ":" in self.host else f"{self.host}:{self.broker_port}"

    @functools.cached_property
    def node_name(self) -> str:
        return self.node or default_node(socket.gethostname(), board_id())

    @property
    def writes_to(self) -> str:
        return f"the node {self.node_name} at {self.broker.lower()}"
