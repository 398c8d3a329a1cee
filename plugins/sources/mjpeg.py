"""A camera on HTTP: a stream of JPEGs or of other video, or a URL that gives one picture at a time."""

from __future__ import annotations

import contextlib
import io
import re
import time
from collections.abc import Generator, Iterator
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from sightd.core.errors import SourceError
from sightd.core.records import Frame
from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.pictures import decode_picture
from sightd.plugins.protocols import Notice, Offer
from sightd.plugins.sources.network.options import NetworkOptions
from sightd.plugins.sources.network.source import QUICK_START, UNANNOUNCED_START, NetworkSource

if TYPE_CHECKING:
    from sightd.plugins.sources.network.http import Body, HttpCamera

MAX_PICTURE_BYTES = 32 << 20
_MIN_POLL_SECONDS = 0.1
_HEAD_BYTES = 64
# Cameras label their replies carelessly, so the first bytes decide.
_PICTURE = re.compile(rb"\xff\xd8|\x89PNG|RIFF....WEBP|BM|....ftyp(avif|hei[cx])", re.DOTALL)
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*[<{]")
_NEXT_JPEG = re.compile(rb"\xff\xd9[\0\r\n]*\xff\xd8")


class MjpegSource(NetworkSource):
    Options: ClassVar[type] = NetworkOptions

    def frames(self) -> Generator[Offer | Notice, None, None]:
        from sightd.plugins.sources.network.errors import NoVideoError, no_video, stalled
        from sightd.plugins.sources.network.http import HttpCamera

        with contextlib.closing(HttpCamera(self._url, self._options, self._timeout)) as camera:
            with camera.get() as body:
                is_multipart = body.headers.get("Content-Type", "").lower().startswith("multipart/")
                if not (head := body.peek(_HEAD_BYTES)):
                    raise stalled(self._url)
                if _WEB_PAGE.match(head):
                    raise SourceError(
                        f"{self._url.server} answers with a web page, not with video; "
                        "give the address of the stream or the snapshot itself"
                    )
                picture = self._single_picture(body) if _PICTURE.match(head) and not is_multipart else None
                if picture is None:
                    with contextlib.suppress(NoVideoError):
                        yield from self._play_body(camera, body, "mpjpeg" if is_multipart else _format_of(head))
            if picture is not None:
                yield from self._poll(camera, picture)
            # Cheap cameras get the multipart headers wrong. This reader looks only for the JPEGs between them.
            with camera.get() as body, contextlib.suppress(NoVideoError):
                yield from self._play_body(camera, body, "mjpeg")
        raise stalled(self._url) if is_multipart else no_video(self._url)

    def _play_body(self, camera: HttpCamera, body: Body, container_format: str | None) -> Iterator[Offer | Notice]:
        from sightd.imaging.video import open_container

        def open_part(address: str, *_: object) -> object:
            """A playlist's parts get the same trust and login as the playlist."""
            try:
                return camera.open(address)
            except SourceError:
                return io.BytesIO()

        options = QUICK_START if container_format in ("mpjpeg", "mjpeg") else UNANNOUNCED_START
        # FFmpeg itself is to open nothing that the reply names.
        options = (
            options | {"protocol_whitelist": "none"} | ({"http_persistent": "0"} if container_format == "hls" else {})
        )
        return self._play(partial(open_container, body, container_format, options, io_open=open_part))

    def _single_picture(self, body: Body) -> bytes | None:
        """Returns the whole body, or None if it proves to be a stream of bare JPEGs."""
        data = b""
        while len(more := body.peek(len(data) * 5 // 4 + 1)) > len(data):
            data = more
            if "Content-Length" not in body.headers and _NEXT_JPEG.search(data):
                return None
            if len(data) > MAX_PICTURE_BYTES:
                raise SourceError(f"{self._url.server} sends a picture of more than {MAX_PICTURE_BYTES:,} bytes")
        return data

    def _poll(self, camera: HttpCamera, first: bytes) -> Iterator[Offer]:
        def fetch() -> Frame | None:
            with camera.get() as body:
                return _frame(self._single_picture(body) or b"")

        offer = Offer(partial(_frame, first), on_demand=True)
        while True:
            earliest = time.monotonic() + _MIN_POLL_SECONDS
            yield offer
            offer = Offer(fetch, on_demand=True)
            time.sleep(max(0, earliest - time.monotonic()))


def _format_of(head: bytes) -> str | None:
    """None leaves it to FFmpeg."""
    return "hls" if head.startswith(b"#EXTM3U") else "mjpeg" if head.startswith(b"\xff\xd8") else None


def _frame(data: bytes) -> Frame | None:
    try:
        return frame_from_rgb(decode_picture(io.BytesIO(data), "the picture"))
    except SourceError:
        return None
