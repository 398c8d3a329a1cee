"""Why the broker cannot be used, in words that say what to do."""

import socket
import ssl

from paho.mqtt.reasoncodes import ReasonCode

from sightd.core.errors import SightdError
from sightd.plugins.outputs.mqtt.options import MqttOptions

_BAD_LOGIN = (134, 135)
_WRONG_NAME = (62, 64)
_WRONG_DATE = (9, 10)


class BrokerError(SightdError):
    """Says why a connection failed or ended."""


def explain_failure(cause: Exception | None, options: MqttOptions) -> str:
    """Explains a connection that ended before the broker had answered."""
    if isinstance(cause, socket.gaierror):
        return "its name cannot be found; check host, or give its address"
    if isinstance(cause, ssl.SSLCertVerificationError):
        if cause.verify_code in _WRONG_NAME:
            return "its certificate is for another name; set host to a name that the certificate has"
        if cause.verify_code in _WRONG_DATE:
            return f"its {cause.verify_message}; check this board's clock, or renew the certificate"
        return f"its certificate is not trusted ({cause.verify_message}); set ca_file to the CA that signed it"
    if isinstance(cause, ConnectionRefusedError):
        return "nothing listens there; check host and port, and that the broker has a listener for the network"
    if isinstance(cause, ssl.SSLError | ConnectionError) and options.uses_tls:
        return "the TLS handshake failed; check that this port speaks TLS, and whether it wants a cert_file"
    if isinstance(cause, OSError):
        return f"{cause.strerror or 'there is no answer'}; check host, port and the network"
    if options.uses_tls:
        return "it gave no MQTT answer; check port, and whether it wants a cert_file and trusts that one"
    return "it gave no MQTT answer; check port, and set tls: true if that port wants TLS"


def explain_refusal(reason: ReasonCode, options: MqttOptions) -> str:
    if reason.value not in _BAD_LOGIN:
        return f"it refused the connection: {reason}"
    if options.username:
        return "it refused the login; check username and password"
    return "it wants a login; set username and password"
