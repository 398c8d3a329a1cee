"""Reads a network stream through FFmpeg. No message here repeats a URL's password or path.

Reads have no time limit: the supervisor ends a worker that misses its frame deadline. What needs FFmpeg is imported
late, because the supervisor loads this module too.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import ClassVar, NoReturn

from sightd.core.errors import SourceError
from sightd.core.secret import Secret
from sightd.plugins.protocols import Offer, Pace
from sightd.plugins.sources.network.url import CameraUrl

# By default FFmpeg studies a stream for five seconds before it gives the first frame.
_QUICK_START = {"analyzeduration": "1", "fpsprobesize": "0"}


@dataclass(frozen=True, kw_only=True)
class NetworkOptions:
    username: Secret | None = None
    password: Secret | None = None
    skip_damaged: bool = True


class NetworkSource:
    pace: ClassVar[Pace] = "camera"
    _max_login: ClassVar[int]

    def __init__(self, address: str, options: NetworkOptions) -> None:
        self._url = CameraUrl(address, options.username, options.password, self._max_login)
        self._skip_damaged = options.skip_damaged

    def _play(self, options: dict[str, str], container_format: str | None = None) -> Generator[Offer, None, NoReturn]:
        import av

        from sightd.imaging.video import ffmpeg_warnings, open_container
        from sightd.plugins.sources.network.errors import NoVideoError, explain
        from sightd.plugins.sources.network.live_stream import LiveStream

        server = self._url.server
        fault: SourceError = NoVideoError(server)
        played = False
        try:
            with ffmpeg_warnings() as ffmpeg_log:
                container = open_container(self._url.whole.reveal(), container_format, _QUICK_START | options)
            with container:
                for offer in LiveStream(container, server, skip_damaged=self._skip_damaged).offers():
                    played = True
                    yield offer
        except av.FFmpegError as cause:
            fault = explain(self._url, cause, ffmpeg_log)
        # Raise outside the handler, so that FFmpeg's exception, which holds the URL, does not become the context.
        raise SourceError(f"{server} ended the stream") if played else fault
