"""Fetches from a camera over HTTP. FFmpeg's own client lacks SHA-256 Digest in some builds, and hides the headers."""

import contextlib
import logging
import ssl
from collections.abc import Iterator

import httpx

from sightd.core.errors import SourceError
from sightd.plugins.sources.network import errors
from sightd.plugins.sources.network.digest import explain_digest
from sightd.plugins.sources.network.options import NetworkOptions
from sightd.plugins.sources.network.tls import explain_tls, tls_context
from sightd.plugins.sources.network.url import CameraUrl

_MAX_REDIRECTS = 8
_TRUSTS_NOBODY = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

# It would log each URL.
logging.getLogger("httpx").setLevel(logging.WARNING)


class Body:
    """A response as a file that FFmpeg can read. A connection that breaks ends it."""

    def __init__(self, response: httpx.Response) -> None:
        self.name, self.headers = str(response.url), response.headers
        self.close = response.close
        self._chunks, self._unread = response.iter_bytes(), bytearray()
        self._interruption: BaseException | None = None

    def peek(self, size: int) -> bytes:
        """Waits for `size` bytes, and returns all that have come. It returns fewer only at the end."""
        while len(self._unread) < size and self._receive():
            pass
        return bytes(self._unread)

    def read(self, size: int) -> bytes:
        try:
            if not self._unread:
                self._receive()
        except BaseException as cause:
            # PyAV would swallow the SystemExit with which a signal stops this process.
            self._interruption = cause
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    def raise_interruption(self) -> None:
        if self._interruption:
            raise self._interruption

    def _receive(self) -> bool:
        with contextlib.suppress(httpx.HTTPError):
            if chunk := next(self._chunks, None):
                self._unread += chunk
                return True
        return False


class HttpCamera:
    def __init__(self, url: CameraUrl, options: NetworkOptions, timeout: float | None = None) -> None:
        self._url = url
        self._auth: httpx.Auth | None = None
        self._client = httpx.Client(
            headers={"User-Agent": "sightd", "Accept-Encoding": "identity", "Cache-Control": "no-cache"},
            # Loading the system's authorities takes time and memory, which plain HTTP is spared.
            verify=tls_context(options.ca_file, options.fingerprint) if url.uses_tls else _TRUSTS_NOBODY,
            timeout=httpx.Timeout(timeout, connect=errors.CONNECT_SECONDS),
            trust_env=False,
        )

    def close(self) -> None:
        self._client.close()

    @contextlib.contextmanager
    def get(self) -> Iterator[Body]:
        with contextlib.closing(self.open(self._url.without_login.reveal())) as body:
            try:
                yield body
            finally:
                body.raise_interruption()

    def open(self, address: str) -> Body:
        for _ in range(_MAX_REDIRECTS):
            response = self._send(address)
            if response.is_success:
                return Body(response)
            response.close()
            if response.next_request is None:
                raise self._refusal(response.status_code)
            address = str(response.next_request.url)
        raise SourceError(f"{self._url.server} redirects more than {_MAX_REDIRECTS} times")

    def _send(self, address: str) -> httpx.Response:
        target = CameraUrl(address)
        if self._url.uses_tls and not target.uses_tls:
            raise SourceError(f"{self._url.server} leads on to an address without TLS, which is not followed")
        if target.uses_tls and not self._url.uses_tls:
            raise SourceError(f"{self._url.server} leads on to https://{target.server}; begin the source with that")
        # The login goes only to the camera itself, and only once it has said how it wants it.
        may_log_in = self._url.has_login and target.host == self._url.host
        with _explain_faults(target):
            request = self._client.build_request("GET", address)
            response = self._client.send(request, stream=True, auth=self._auth if may_log_in else None)
            if response.status_code == httpx.codes.UNAUTHORIZED and may_log_in and self._auth is None:
                response.close()
                challenges = response.headers.get_list("WWW-Authenticate")
                wants_digest = any(challenge.lower().startswith("digest ") for challenge in challenges)
                self._auth = (httpx.DigestAuth if wants_digest else httpx.BasicAuth)(*self._url.login())
                return self._send(address)
            return response

    def _refusal(self, status: int) -> SourceError:
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            return errors.login_refused(self._url)
        if status == httpx.codes.NOT_FOUND:
            return errors.no_such_path(self._url)
        return SourceError(f"{self._url.server} answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip())


@contextlib.contextmanager
def _explain_faults(url: CameraUrl) -> Iterator[None]:
    """httpx's own words may hold the URL."""
    with explain_digest(url.server):
        try:
            yield
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise _explain(url, error) from None


def _explain(url: CameraUrl, error: Exception) -> SourceError:
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError | UnicodeError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLError):
        return explain_tls(url, cause)
    if isinstance(cause, OSError | UnicodeError):
        return errors.explain_connection(url, cause)
    if "disconnected" in str(error):
        return errors.hung_up(url)
    return SourceError(f"{url.server} does not answer in valid HTTP; check the port, and http:// or https://")
