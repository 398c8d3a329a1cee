"""Says why a network camera gives no picture. FFmpeg's messages hold the URL, so they are read but never shown."""

import errno
import socket

import av

from sightd.core.errors import SourceError
from sightd.plugins.sources.network.url import CameraUrl

_CONNECT_SECONDS = 5.0
_UNREACHABLE = (errno.EHOSTUNREACH, errno.ENETUNREACH, errno.EHOSTDOWN, errno.ENETDOWN, errno.ETIMEDOUT)
_HUNG_UP = (errno.ECONNRESET, errno.EPIPE)


class NoVideoError(SourceError):
    def __init__(self, server: str) -> None:
        super().__init__(f"{server} answers, but not with video; check the port and the path")


class RequestRefusedError(SourceError):
    """The camera refused a request, perhaps for its transport. FFmpeg does not say which request of the handshake."""


class TransportRefusedError(RequestRefusedError):
    pass


def check_reachable(url: CameraUrl, default_port: int) -> None:
    """FFmpeg's RTSP client waits for minutes on a host that is off, unless its reads get a time limit too."""
    try:
        socket.create_connection((url.host, url.port or default_port), _CONNECT_SECONDS).close()
    except (socket.gaierror, UnicodeError):
        raise _unknown_name(url) from None
    except OSError as cause:
        raise _connection_fault(url, cause.errno or errno.ETIMEDOUT, cause.strerror or "no answer") from None


def explain(url: CameraUrl, cause: av.FFmpegError, ffmpeg_log: list[str]) -> SourceError:
    """Turns FFmpeg's error into a message. It reads `ffmpeg_log` too, since some faults have no error code."""
    logged, server = "\n".join(ffmpeg_log), url.server
    if isinstance(cause, av.error.HTTPUnauthorizedError | av.error.HTTPForbiddenError):
        if url.has_login:
            return SourceError(f"{server} refused the user name or password")
        return SourceError(f'{server} refused access without a login; set "username" and "password"')
    if "Failed to resolve hostname" in logged:
        return _unknown_name(url)
    if cause.errno == errno.EPROTONOSUPPORT or "Nonmatching transport" in logged:
        return TransportRefusedError()
    if isinstance(cause, av.error.HTTPNotFoundError):
        return SourceError(f"{server} has no stream at that path")
    if isinstance(cause, av.error.HTTPClientError | av.error.HTTPServerError) and url.scheme.startswith("rtsp"):
        return RequestRefusedError(f'{server}: {cause.strerror}; check the path, "transport" and its number of viewers')
    if isinstance(cause, av.InvalidDataError):
        return NoVideoError(server)
    if isinstance(cause, av.error.EOFError) or cause.errno in _HUNG_UP:
        return SourceError(f"{server} closed the connection; check the port, and how many viewers it allows")
    return _connection_fault(url, cause.errno, cause.strerror)


def _unknown_name(url: CameraUrl) -> SourceError:
    return SourceError(f"{url.server}: no host of that name is known; check the spelling and the name server")


def _connection_fault(url: CameraUrl, number: int | None, words: str | None) -> SourceError:
    if number == errno.ECONNREFUSED:
        return SourceError(f"{url.server} refused the connection; check the port, and that its stream is turned on")
    if number in _UNREACHABLE:
        return SourceError(f"{url.server} is unreachable ({words}); check its power, its network and the address")
    return SourceError(f"{url.server}: {words}")
