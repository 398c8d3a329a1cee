"""Cameras on the network: RTSP, and MJPEG over HTTP. No message here repeats a URL's password or path.

Reads have no time limit: the supervisor ends a worker that misses its frame deadline. What needs FFmpeg is imported
late, because the supervisor loads this module too.
"""

import contextlib
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NoReturn

from sightd.core.errors import SourceError
from sightd.core.secret import Secret
from sightd.plugins.protocols import Offer, Pace
from sightd.plugins.sources.camera_url import CameraUrl

# By default FFmpeg studies a stream for five seconds before it gives the first frame.
_QUICK_START = {"analyzeduration": "1", "fpsprobesize": "0"}
_RTSP_PORTS = {"rtsp": 554, "rtsps": 322}
# Only with a queue does FFmpeg notice the packets that a camera left out of a TCP stream.
_TCP = {"allowed_media_types": "video", "rtsp_transport": "tcp", "reorder_queue_size": "2"}
_UDP = {"allowed_media_types": "video", "rtsp_transport": "udp+udp_multicast"}


@dataclass(frozen=True)
class _NetworkOptions:
    username: Secret | None = field(default=None, kw_only=True)
    password: Secret | None = field(default=None, kw_only=True)
    skip_damaged: bool = field(default=True, kw_only=True)


class _NetworkSource:
    pace: ClassVar[Pace] = "camera"
    _longest_login: ClassVar[int]

    def __init__(self, address: str, options: _NetworkOptions) -> None:
        self._url = CameraUrl(address, options.username, options.password, self._longest_login)
        self._skip_damaged = options.skip_damaged

    def _play(self, options: dict[str, str], container_format: str | None = None) -> Generator[Offer, None, NoReturn]:
        import av

        from sightd.imaging.video import ffmpeg_remarks, open_container
        from sightd.plugins.sources.live_stream import LiveStream
        from sightd.plugins.sources.network_faults import NoVideoError, explain

        server = self._url.server
        fault: SourceError = NoVideoError(server)
        played = False
        try:
            with ffmpeg_remarks() as remarks:
                container = open_container(self._url.whole.reveal(), container_format, _QUICK_START | options)
            with container:
                for offer in LiveStream(container, server, skip_damaged=self._skip_damaged).offers():
                    played = True
                    yield offer
        except av.FFmpegError as cause:
            fault = explain(self._url, cause, remarks)
        # Raised out here, so that it does not carry FFmpeg's exception, and the URL in that, as its context.
        raise SourceError(f"{server} ended the stream") if played else fault


@dataclass(frozen=True)
class RtspOptions(_NetworkOptions):
    transport: Literal["auto", "tcp", "udp"] = "auto"
    """`auto` tries TCP first, which loses no packets."""


class RtspSource(_NetworkSource):
    Options: ClassVar[type] = RtspOptions
    _longest_login = 127

    def __init__(self, address: str, options: RtspOptions) -> None:
        super().__init__(address, options)
        self._transport = options.transport

    def frames(self) -> Generator[Offer, None, None]:
        from sightd.plugins.sources.network_faults import RequestRefusedError, TransportRefusedError, check_reachable

        check_reachable(self._url, _RTSP_PORTS[self._url.scheme])
        # Not FFmpeg's own fallback, which gives up on the many cameras that answer a wish for TCP with UDP.
        if self._transport == "auto":
            with contextlib.suppress(RequestRefusedError):
                yield from self._play(_TCP)
        try:
            yield from self._play(_TCP if self._transport == "tcp" else _UDP)
        except TransportRefusedError:
            refused = f'{self._transport.upper()}; set "transport: auto"'
            if self._transport == "auto":
                refused = "both TCP and UDP; check how many viewers it allows"
            raise SourceError(f"{self._url.server} refuses {refused}") from None


@dataclass(frozen=True)
class MjpegOptions(_NetworkOptions):
    pass


class MjpegSource(_NetworkSource):
    Options: ClassVar[type] = MjpegOptions
    _longest_login = 1023

    def frames(self) -> Generator[Offer, None, None]:
        from sightd.plugins.sources.network_faults import NoVideoError

        options = {"protocol_whitelist": "http,https,tcp,tls,httpproxy"}
        with contextlib.suppress(NoVideoError):
            yield from self._play(options)
        # Cheap cameras get the multipart headers wrong. This reader looks only for the JPEGs between them.
        yield from self._play(options, "mjpeg")
