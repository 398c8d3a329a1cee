"""Takes an event's picture from its finished clip, which is sharper than the analysed stream."""

import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av

from sightd.core.errors import SightdError
from sightd.daemon.cameras.clips.messages import Still, StillRequest
from sightd.imaging.clips.mp4 import ClipIndex
from sightd.imaging.frames import frame_from_av
from sightd.imaging.jpeg import encode_picture
from sightd.imaging.preparation import Preparer
from sightd.imaging.scaler import Scaler
from sightd.imaging.video import PixelShape, decodable_stream, open_container

log = logging.getLogger(__name__)

_MAX_CLIPS, _MAX_WAITING = 10, 200


class Stills:
    """Each takes decoding from the key frame before it, in a thread of its own."""

    def __init__(self, send: Callable[[object], None]) -> None:
        self._send = send
        self._clips = deque[tuple[Path, ClipIndex]](maxlen=_MAX_CLIPS)
        self._waiting = deque[StillRequest](maxlen=_MAX_WAITING)
        self._thread = ThreadPoolExecutor(1, "stills")

    def ask(self, request: StillRequest) -> None:
        for path, index in self._clips:
            if index.arrivals[0] <= request.moment <= index.arrivals[-1]:
                self._thread.submit(self._take, request, path, index.offset_at(request.moment))
                return
        self._waiting.append(request)

    def add_clip(self, path: Path, index: ClipIndex) -> None:
        self._clips.append((path, index))
        for _ in range(len(self._waiting)):
            self.ask(self._waiting.popleft())

    def close(self, *, wait: bool) -> None:
        self._thread.shutdown(wait, cancel_futures=not wait)

    def _take(self, request: StillRequest, path: Path, offset: float) -> None:
        try:
            with open_container(f"file:{path}") as container:
                stream = decodable_stream(container, str(path))
                stream.codec_context.thread_count, shape = 1, PixelShape(stream)
                container.seek(int(offset * av.time_base))
                decoded = next((frame for frame in container.decode(stream) if frame.time >= offset - 0.001), None)
                if decoded and not decoded.is_corrupt:
                    frame = Preparer().prepare(frame_from_av(decoded, shape.aspect))
                    self._send(Still(request.event, encode_picture(frame, request.longest_side, Scaler())))
        except (av.FFmpegError, SightdError) as cause:
            log.warning("an event keeps its smaller picture, as %s gave none: %s", path, cause)
