"""The certificates that the options name."""

import ssl
from pathlib import Path

from sightd.core.errors import SightdError
from sightd.plugins.outputs.mqtt.options import MqttOptions


def own_context(options: MqttOptions) -> ssl.SSLContext:
    """Without the system's CAs, which are slow to load. Raises `SightdError`."""
    for key in ("ca_file", "cert_file", "key_file"):
        if path := getattr(options, key):
            _check_readable(key, path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if options.ca_file:
            context.load_verify_locations(options.ca_file)
    except OSError:
        raise SightdError(f"outputs.mqtt.ca_file: {options.ca_file} holds no certificate in PEM form") from None
    try:
        if options.cert_file:
            # With no password at all, OpenSSL would wait for one on the terminal.
            context.load_cert_chain(options.cert_file, options.key_file, password="")
    except OSError:
        raise SightdError(
            f"outputs.mqtt.cert_file: {options.cert_file} must be a certificate in PEM form, "
            "with its own key, unencrypted, in the same file or in key_file"
        ) from None
    return context


def full_context(options: MqttOptions) -> ssl.SSLContext:
    context = own_context(options)
    if not options.ca_file:
        context.load_default_certs()
    return context


def _check_readable(key: str, path: Path) -> None:
    try:
        if path.exists() and not path.is_file():
            raise SightdError(f"outputs.mqtt.{key}: {path} is not a file")
        path.open("rb").close()
    except OSError as cause:
        raise SightdError(f"outputs.mqtt.{key}: cannot read {path}: {cause.strerror}") from None
