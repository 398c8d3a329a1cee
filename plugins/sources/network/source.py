"""Plays a network stream through FFmpeg. No message here repeats a URL's password or path.

Only a record source's reads have a time limit: the supervisor ends a worker that misses its frame deadline. What needs
FFmpeg or TLS is imported late, because the supervisor loads this module too.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from functools import partial
from typing import TYPE_CHECKING, ClassVar, NoReturn

from sightd.core.clips import PacketSink
from sightd.core.errors import SourceError
from sightd.core.files import open_file
from sightd.plugins.protocols import Notice, Offer, Pace
from sightd.plugins.sources.network.options import NetworkOptions
from sightd.plugins.sources.network.url import CameraUrl

if TYPE_CHECKING:
    from socket import socket

    from av.container import InputContainer

# By default FFmpeg studies a stream for five seconds before it gives the first frame.
QUICK_START = {"analyzeduration": "1", "fpsprobesize": "0"}
# Where tracks are not announced, as in FLV, sound may come for a while before the video does.
UNANNOUNCED_START = {"analyzeduration": "1000000", "fpsprobesize": "0"}


class NetworkSource:
    pace: ClassVar[Pace] = "camera"
    _max_login: ClassVar[int | None] = None
    _sink: PacketSink | None = None
    _timeout: float | None = None

    def __init__(self, address: str, options: NetworkOptions) -> None:
        self._url = url = CameraUrl(address, options.username, options.password, self._max_login)
        self._options = options
        self._is_due: Callable[[], bool] = lambda: True
        if (options.ca_file or options.fingerprint) and not url.uses_tls:
            raise SourceError(f'"ca_file" and "fingerprint" need TLS; write {url.scheme}s:// and its port')
        if options.ca_file:
            open_file(options.ca_file, SourceError).close()

    def set_packet_sink(self, sink: PacketSink) -> None:
        self._sink, self._timeout = sink, sink.timeout

    def _connect(self) -> socket:
        if not self._url.uses_tls:
            from sightd.plugins.sources.network.errors import connect

            return connect(self._url)
        from sightd.plugins.sources.network.tls import connect_tls, tls_context

        return connect_tls(self._url, tls_context(self._options.ca_file, self._options.fingerprint))

    def set_is_due(self, is_due: Callable[[], bool]) -> None:
        self._is_due = is_due

    def _play_url(self, options: dict[str, str]) -> Generator[Offer | Notice, None, None]:
        """For the protocols that FFmpeg speaks itself."""
        from sightd.imaging.video import open_container

        open_url = partial(open_container, timeout=self._timeout)
        if not self._url.uses_tls:
            yield from self._play(partial(open_url, self._url.whole.reveal(), None, options))
            return
        from sightd.plugins.sources.network.tunnel import tunnel

        # A redirect must not lead FFmpeg into TLS of its own.
        options = options | {"protocol_whitelist": "rtmp,tcp"}
        with self._connect() as secure, tunnel(secure) as port:
            yield from self._play(partial(open_url, self._url.at_local_port(port).reveal(), None, options))

    def _play(self, open_stream: Callable[[], InputContainer]) -> Generator[Offer | Notice, None, NoReturn]:
        import av

        from sightd.imaging.video import ffmpeg_warnings
        from sightd.plugins.sources.network.errors import explain, stalled
        from sightd.plugins.sources.network.live_stream import LiveStream

        server, container, played = self._url.server, None, False
        fault: SourceError = stalled(self._url)
        try:
            with ffmpeg_warnings() as ffmpeg_log:
                container = open_stream()
            with container:
                stream = LiveStream(container, server, self._sink, skip_damaged=self._options.skip_damaged)
                for offer in stream.offers(self._is_due):
                    played = True
                    yield offer
        except av.FFmpegError as cause:
            if container is None:
                fault = explain(self._url, cause, ffmpeg_log)
        # Raise outside the handler, so that FFmpeg's exception, which holds the URL, does not become the context.
        raise SourceError(f"{server} ended the stream") if played else fault
