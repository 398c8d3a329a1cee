"""An RTMP camera."""

from collections.abc import Generator
from typing import ClassVar

from sightd.core.errors import SourceError
from sightd.plugins.protocols import Notice, Offer
from sightd.plugins.sources.network.options import NetworkOptions
from sightd.plugins.sources.network.source import UNANNOUNCED_START, NetworkSource


class RtmpSource(NetworkSource):
    Options: ClassVar[type] = NetworkOptions

    def __init__(self, address: str, options: NetworkOptions) -> None:
        if options.username or options.password:
            raise SourceError("an RTMP camera takes its login in the URL, often as ?user=NAME&password=WORD")
        super().__init__(address, options)

    def frames(self) -> Generator[Offer | Notice, None, None]:
        # No trial connection comes first, as it does for RTSP: FFmpeg gives up by itself after five seconds.
        yield from self._play_url(UNANNOUNCED_START | {"rtmp_live": "live"})
