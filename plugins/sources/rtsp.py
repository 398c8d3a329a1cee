"""An RTSP camera."""

import contextlib
import re
from collections.abc import Generator
from dataclasses import dataclass
from typing import ClassVar, Literal

from sightd.core.errors import SourceError
from sightd.plugins.protocols import Notice, Offer
from sightd.plugins.sources.network.options import NetworkOptions
from sightd.plugins.sources.network.source import QUICK_START, NetworkSource

# Only with a queue does FFmpeg notice the packets that a camera left out of a TCP stream.
_TCP = QUICK_START | {"rtsp_transport": "tcp", "reorder_queue_size": "2"}
_UDP = QUICK_START | {"rtsp_transport": "udp+udp_multicast"}
_FIRST_PYAV_WITH_SHA_DIGEST = 19
_MAX_REPLY_BYTES = 8192


@dataclass(frozen=True)
class RtspOptions(NetworkOptions):
    transport: Literal["auto", "tcp", "udp"] = "auto"
    """`auto` tries TCP first, which loses no packets."""


class RtspSource(NetworkSource):
    Options: ClassVar[type] = RtspOptions
    _max_login = 127

    def __init__(self, address: str, options: RtspOptions) -> None:
        super().__init__(address, options)
        # Over UDP the video would pass TLS by.
        self._transport = "tcp" if self._url.uses_tls else options.transport

    def frames(self) -> Generator[Offer | Notice, None, None]:
        from sightd.plugins.sources.network.errors import LoginRefusedError, RequestRefusedError, TransportRefusedError

        if not self._url.uses_tls:
            # FFmpeg would wait for minutes on a host that is off, unless its reads got a time limit too.
            self._connect().close()
        media = {"allowed_media_types": "video+audio" if self._sink and self._sink.wants_sound else "video"}
        try:
            # FFmpeg's own fallback would give up on the many cameras that answer a request for TCP with UDP.
            if self._transport == "auto":
                with contextlib.suppress(RequestRefusedError):
                    yield from self._play_url(_TCP | media)
            yield from self._play_url((_TCP if self._transport == "tcp" else _UDP) | media)
        except TransportRefusedError:
            refused = f'{self._transport.upper()}; set "transport: auto"'
            if self._url.uses_tls:
                refused = "TCP, which rtsps:// needs"
            elif self._transport == "auto":
                refused = "both TCP and UDP; check how many viewers it allows"
            raise SourceError(f"{self._url.server} refuses {refused}") from None
        except LoginRefusedError:
            self._check_digest()
            raise

    def _check_digest(self) -> None:
        """To FFmpeg, a Digest that it cannot compute looks like a wrong password."""
        import av

        if not self._url.has_login or int(av.__version__.split(".")[0]) >= _FIRST_PYAV_WITH_SHA_DIGEST:
            return
        # Of several Digest challenges, FFmpeg takes the last.
        challenges = re.findall(r"(?im)^WWW-Authenticate: *Digest .*", self._anonymous_reply())
        if challenges and (asked := re.search(r'(?i)algorithm="?(SHA[\w-]{1,12})', challenges[-1])):
            raise SourceError(
                f"{self._url.server} asks for {asked[1]} Digest, which PyAV {av.__version__} cannot do over RTSP; "
                "set the camera's digest to MD5, or install sightd with Python 3.12 or later"
            )

    def _anonymous_reply(self) -> str:
        """The head of the reply to a request without a login, or as much of it as comes."""
        reply = b""
        with contextlib.suppress(OSError, SourceError), self._connect() as connection:
            connection.sendall(f"DESCRIBE {self._url.without_login.reveal()} RTSP/1.0\r\nCSeq: 1\r\n\r\n".encode())
            while b"\r\n\r\n" not in reply and (more := connection.recv(_MAX_REPLY_BYTES - len(reply))):
                reply += more
        return reply.decode("latin-1")
