"""The certificates that the options name."""

import ssl

from sightd.core.errors import SightdError
from sightd.plugins.outputs.mqtt.options import FILE_KEYS, MqttOptions


def load_tls_context(options: MqttOptions) -> ssl.SSLContext | None:
    """Returns None without TLS. Raises `SightdError` for a file that cannot be used."""
    if not options.uses_tls:
        return None
    for key in FILE_KEYS:
        if path := getattr(options, key):
            try:
                if path.exists() and not path.is_file():
                    raise SightdError(f"outputs.mqtt.{key}: {path} is not a file")
                path.open("rb").close()
            except OSError as cause:
                raise SightdError(f"outputs.mqtt.{key}: cannot read {path}: {cause.strerror}") from None
    # From Python 3.13, `create_default_context` refuses many home-made CAs.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if options.ca_file:
            context.load_verify_locations(options.ca_file)
        else:
            context.load_default_certs()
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
