"""Says why a network camera gives no picture. FFmpeg's messages hold the URL, so they are read but never shown."""

import errno
import socket

import av

from sightd.core.errors import SourceError
from sightd.plugins.sources.network.url import CameraUrl

CONNECT_SECONDS = 5.0
_UNREACHABLE = (errno.EHOSTUNREACH, errno.ENETUNREACH, errno.EHOSTDOWN, errno.ENETDOWN, errno.ETIMEDOUT)
_HUNG_UP = (errno.ECONNRESET, errno.EPIPE)


class NoVideoError(SourceError):
    pass


class LoginRefusedError(SourceError):
    pass


class RequestRefusedError(SourceError):
    """The camera refused a request, perhaps for its transport. FFmpeg does not say which request of the handshake."""


class TransportRefusedError(RequestRefusedError):
    pass


def connect(url: CameraUrl) -> socket.socket:
    try:
        return socket.create_connection((url.host, url.port), CONNECT_SECONDS)
    except (OSError, UnicodeError) as cause:
        raise explain_connection(url, cause) from None


def explain_connection(url: CameraUrl, cause: OSError | UnicodeError) -> SourceError:
    if isinstance(cause, socket.gaierror | UnicodeError):
        return _unknown_name(url)
    return _connection_fault(url, cause.errno or errno.ETIMEDOUT, cause.strerror or "no answer")


def explain(url: CameraUrl, cause: av.FFmpegError, ffmpeg_log: list[str]) -> SourceError:
    """Turns FFmpeg's error at opening into a message. It reads `ffmpeg_log` too, since some faults have no code."""
    logged, server = "\n".join(ffmpeg_log), url.server
    if isinstance(cause, av.error.HTTPUnauthorizedError | av.error.HTTPForbiddenError):
        return login_refused(url)
    if "Failed to resolve hostname" in logged:
        return _unknown_name(url)
    if "not on whitelist" in logged:
        return SourceError(f"{server} redirects to another address; give that one as the source")
    if cause.errno == errno.EPROTONOSUPPORT or "Nonmatching transport" in logged:
        return TransportRefusedError()
    if isinstance(cause, av.error.HTTPNotFoundError):
        return no_such_path(url)
    if isinstance(cause, av.error.HTTPClientError | av.error.HTTPServerError):
        return RequestRefusedError(f'{server}: {cause.strerror}; check the path, "transport" and its number of viewers')
    # An RTMP server's refusal has no code, and most servers only hang up.
    if url.scheme.startswith("rtmp") and cause.errno not in (errno.ECONNREFUSED, *_UNREACHABLE):
        return SourceError(f"{server} gives no RTMP stream; check the port, the path and the login in the URL")
    if isinstance(cause, av.InvalidDataError) or cause.errno == errno.EIO:
        return no_video(url)
    if isinstance(cause, av.error.EOFError):
        return hung_up(url)
    return _connection_fault(url, cause.errno, cause.strerror)


def login_refused(url: CameraUrl) -> LoginRefusedError:
    if url.has_login:
        return LoginRefusedError(f"{url.server} refused the user name or password")
    return LoginRefusedError(f'{url.server} refused access without a login; set "username" and "password"')


def no_such_path(url: CameraUrl) -> SourceError:
    return SourceError(f"{url.server} has no stream at that path")


def no_video(url: CameraUrl) -> NoVideoError:
    return NoVideoError(f"{url.server} answers, but not with video; check the port and the path")


def stalled(url: CameraUrl) -> NoVideoError:
    return NoVideoError(f"{url.server} began a stream, but sent no whole frame; check its network and its load")


def hung_up(url: CameraUrl) -> SourceError:
    return SourceError(f"{url.server} closed the connection; check the port, and how many viewers it allows")


def _unknown_name(url: CameraUrl) -> SourceError:
    return SourceError(f"{url.server}: no host of that name is known; check the spelling and the name server")


def _connection_fault(url: CameraUrl, number: int | None, words: str | None) -> SourceError:
    if number == errno.ECONNREFUSED:
        return SourceError(f"{url.server} refused the connection; check the port, and that its stream is turned on")
    if number in _UNREACHABLE:
        return SourceError(f"{url.server} is unreachable ({words}); check its power, its network and the address")
    return hung_up(url) if number in _HUNG_UP else SourceError(f"{url.server}: {words}")
