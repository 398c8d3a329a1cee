"""Certificates of a test's own authority, for cameras on the loopback address."""

import hashlib
import ssl
from dataclasses import dataclass
from pathlib import Path

import trustme


@dataclass(frozen=True)
class Certificate:
    ca_file: Path
    key_and_chain: Path
    fingerprint: str

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.key_and_chain)
        return context


def certificate(folder, name="127.0.0.1", **options):
    """The options are those of trustme's `issue_cert`."""
    folder.mkdir(exist_ok=True)
    issued = (authority := trustme.CA()).issue_cert(name, **options)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued.private_key_and_cert_chain_pem.write_to_path(folder / "camera.pem")
    encoded = ssl.PEM_cert_to_DER_cert(issued.cert_chain_pems[0].bytes().decode())
    return Certificate(folder / "ca.pem", folder / "camera.pem", hashlib.sha256(encoded).hexdigest())
