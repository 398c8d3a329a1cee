"""An RTSP camera."""

import contextlib
from collections.abc import Generator
from dataclasses import dataclass
from typing import ClassVar, Literal

from sightd.core.errors import SourceError
from sightd.plugins.protocols import Offer
from sightd.plugins.sources.network.source import NetworkOptions, NetworkSource

_RTSP_PORTS = {"rtsp": 554, "rtsps": 322}
# Only with a queue does FFmpeg notice the packets that a camera left out of a TCP stream.
_TCP = {"allowed_media_types": "video", "rtsp_transport": "tcp", "reorder_queue_size": "2"}
_UDP = {"allowed_media_types": "video", "rtsp_transport": "udp+udp_multicast"}


@dataclass(frozen=True)
class RtspOptions(NetworkOptions):
    transport: Literal["auto", "tcp", "udp"] = "auto"
    """`auto` tries TCP first, which loses no packets."""


class RtspSource(NetworkSource):
    Options: ClassVar[type] = RtspOptions
    _max_login = 127

    def __init__(self, address: str, options: RtspOptions) -> None:
        super().__init__(address, options)
        self._transport = options.transport

    def frames(self) -> Generator[Offer, None, None]:
        from sightd.plugins.sources.network.errors import RequestRefusedError, TransportRefusedError, check_reachable

        check_reachable(self._url, _RTSP_PORTS[self._url.scheme])
        # FFmpeg's own fallback would give up on the many cameras that answer a request for TCP with UDP.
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
