"""Decides which cameras' certificates are trusted.

Python does all TLS, not FFmpeg: some of its builds check no certificate, others have no trust store, and none can
trust a certificate by its fingerprint.
"""

import contextlib
import hashlib
import ssl
from pathlib import Path

from sightd.core.errors import SourceError
from sightd.plugins.sources.network.errors import connect
from sightd.plugins.sources.network.url import TLS_SCHEMES, CameraUrl


class _OtherCertificateError(ssl.SSLError):
    """Its argument is the fingerprint that was found."""


def fingerprint_to_trust(address: str) -> str | None:
    """Trust on first use: returns the value for a camera's `fingerprint` key, or None if it needs none.

    It needs none without TLS, or if the system trusts its certificate. No login is sent. Raises `SourceError` if the
    camera cannot be reached.
    """
    if address.partition("://")[0].lower() not in TLS_SCHEMES:
        return None
    url = CameraUrl(address)
    with contextlib.suppress(OSError), _handshake(url, tls_context()):
        return None
    try:
        return _fetch_fingerprint(url)
    except OSError as cause:
        raise explain_tls(url, cause) from None


def tls_context(ca_file: Path | None = None, fingerprint: str | None = None) -> ssl.SSLContext:
    if fingerprint:
        return _pinned_context(bytes.fromhex(fingerprint.replace(":", "")).hex())
    context = _context(verifies=True)
    if ca_file is None:
        context.load_default_certs()
        return context
    try:
        context.load_verify_locations(ca_file)
    except OSError as cause:
        problem = "it holds no PEM certificate" if isinstance(cause, ssl.SSLError) else cause.strerror
        raise SourceError(f'cannot use the "ca_file" {ca_file}: {problem}') from None
    return context


def connect_tls(url: CameraUrl, context: ssl.SSLContext) -> ssl.SSLSocket:
    try:
        return _handshake(url, context)
    except OSError as cause:
        raise explain_tls(url, cause) from None


def explain_tls(url: CameraUrl, cause: OSError) -> SourceError:
    """Says why a handshake failed."""
    server, reason = url.server, getattr(cause, "reason", None) or ""
    if isinstance(cause, _OtherCertificateError):
        return SourceError(
            f'{server} has another certificate than "fingerprint" names; '
            f'if you have reset or replaced the camera, set "fingerprint: {cause.args[0]}"'
        )
    if isinstance(cause, ssl.SSLCertVerificationError):
        advice = 'set "ca_file" or "fingerprint"'
        with contextlib.suppress(OSError, SourceError):
            advice = f'set "ca_file", or trust this one with "fingerprint: {_fetch_fingerprint(url)}"'
        return SourceError(f"{server} has a certificate that is not trusted ({cause.verify_message}); {advice}")
    if reason in ("UNSUPPORTED_PROTOCOL", "TLSV1_ALERT_PROTOCOL_VERSION"):
        return SourceError(f"{server} offers only TLS older than 1.2; update its firmware")
    words = reason.lower().replace("_", " ") or cause.strerror or "no answer"
    return SourceError(f"{server} did not agree on TLS ({words}); check that this is its port for {url.scheme}://")


def _context(*, verifies: bool) -> ssl.SSLContext:
    # Not create_default_context, whose rules differ between Python's versions.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Many cameras have none of the ciphers on Python's own short list.
    context.set_ciphers("HIGH:!aNULL")
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verifies:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _pinned_context(fingerprint: str) -> ssl.SSLContext:
    class PinnedSocket(ssl.SSLSocket):
        """Checks within the handshake, so that no request can be sent first."""

        def do_handshake(self, block: bool = False) -> None:
            super().do_handshake(block)
            if (found := _fingerprint_of(self)) != fingerprint:
                raise _OtherCertificateError(found)

    context = _context(verifies=False)
    context.sslsocket_class = PinnedSocket
    return context


def _handshake(url: CameraUrl, context: ssl.SSLContext) -> ssl.SSLSocket:
    with connect(url) as plain:
        return context.wrap_socket(plain, server_hostname=url.host)


def _fetch_fingerprint(url: CameraUrl) -> str:
    with _handshake(url, _context(verifies=False)) as secure:
        return _fingerprint_of(secure)


def _fingerprint_of(secure: ssl.SSLSocket) -> str:
    return hashlib.sha256(secure.getpeercert(binary_form=True) or b"").hexdigest()
