"""Cameras on the network: RTSP, and MJPEG over HTTP. No message here repeats a URL's password or path."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import ClassVar, Literal
from urllib.parse import urlsplit

from sightd.core.errors import SourceError
from sightd.core.records import Frame
from sightd.imaging.frames import frame_from_av
from sightd.plugins.protocols import Pace

# By default FFmpeg studies a stream for five seconds before it gives the first frame.
_QUICK_START = {"analyzeduration": "1", "fpsprobesize": "0"}


class _NetworkSource:
    pace: ClassVar[Pace] = "camera"
    _fallback_format: ClassVar[str | None] = None

    def __init__(self, address: str, ffmpeg_options: dict[str, str]) -> None:
        self._options = _QUICK_START | ffmpeg_options
        self._server = _server_of(address)
        scheme, colon, rest = address.partition(":")
        self._url = scheme.lower() + colon + rest

    def frames(self) -> Generator[Frame, None, None]:
        for container_format in dict.fromkeys((None, self._fallback_format)):
            if (yield from self._play(container_format)):
                raise SourceError(f"{self._server} ended the stream")
        raise SourceError(f"{self._server} answers, but not with video; check the port and the path")

    def _play(self, container_format: str | None) -> Generator[Frame, None, bool]:
        """Returns whether any frame came."""
        import av

        from sightd.imaging.video import decode, open_container

        # No timeout: the supervisor ends a worker that misses its frame deadline.
        played = False
        try:
            with open_container(self._url, container_format, self._options) as container:
                for decoded in decode(container, self._server):
                    played = True
                    yield frame_from_av(decoded)
        except (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError):
            raise SourceError(f"{self._server} refused the user name or password") from None
        except av.error.HTTPNotFoundError:
            raise SourceError(f"{self._server} has no stream at that path") from None
        except av.InvalidDataError:
            pass
        except av.FFmpegError as cause:
            raise SourceError(f"{self._server}: {cause.strerror}") from None
        return played


@dataclass(frozen=True)
class RtspOptions:
    transport: Literal["auto", "tcp", "udp"] = "auto"
    """`auto` tries TCP first, which loses no packets."""


class RtspSource(_NetworkSource):
    Options: ClassVar[type] = RtspOptions

    def __init__(self, address: str, options: RtspOptions) -> None:
        transport = (
            {"rtsp_flags": "prefer_tcp"} if options.transport == "auto" else {"rtsp_transport": options.transport}
        )
        super().__init__(address, {"allowed_media_types": "video", **transport})


@dataclass(frozen=True)
class MjpegOptions:
    pass


class MjpegSource(_NetworkSource):
    Options: ClassVar[type] = MjpegOptions
    # Cheap cameras get the multipart headers wrong. This reader looks only for the JPEGs between them.
    _fallback_format = "mjpeg"

    def __init__(self, address: str, options: MjpegOptions) -> None:
        super().__init__(address, {"protocol_whitelist": "http,https,tcp,tls,httpproxy"})


def _server_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        port = f":{parts.port}" if parts.port else ""
        # "user:12/ab@host" parses, as the host "user" and a path.
        cut_in_password = "@" in parts.path + parts.fragment or ("@" in parts.query and "=" not in parts.query)
        if parts.hostname and not cut_in_password and not any(char.isspace() for char in url):
            return parts.hostname + port
    except ValueError:
        pass
    raise SourceError(
        "the URL must read scheme://user:password@host:port/path; in a password or a path, "
        "write @ as %40, / as %2F, # as %23, ? as %3F, % as %25 and a space as %20"
    )
