"""What a replay reads and writes: its cameras, their frames on the file's own clock, and the drawn videos."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sightd.config.schema import Camera
from sightd.core.errors import SightdError, excerpt, suggest
from sightd.core.names import safe_name
from sightd.core.records import TimedFrame
from sightd.daemon.cameras.capture import RateLimit
from sightd.daemon.cameras.preparation import preparer_for
from sightd.imaging.video import read_video
from sightd.plugins.sources.folder import FolderOptions, FolderSource

log = logging.getLogger(__name__)

_FILE_SOURCES = ("video", "folder")
_OTHER_VIDEO_SUFFIXES = (".avi", ".gif", ".m4v", ".mkv", ".mov", ".ts", ".webm")


def replayable_cameras(cameras: Sequence[Camera], names: Sequence[str], stand_in: Camera | None) -> list[Camera]:
    """With a `stand_in`, each of them reads its source in place of their own."""
    known = [camera.name for camera in cameras]
    if unknown := [name for name in names if name not in known]:
        raise SightdError(f"the configuration has no camera {excerpt(unknown[0])}; {suggest(unknown[0], known)}")
    chosen = [camera for camera in cameras if not names or camera.name in names]
    if stand_in:
        chosen = [replace(camera, source=stand_in.source, address=stand_in.address) for camera in chosen]
    files = [camera for camera in chosen if camera.source.name in _FILE_SOURCES]
    if not files:
        raise SightdError("only a video or pictures can be replayed; record a clip, and give it with --source FILE")
    for camera in chosen:
        if camera not in files:
            log.warning("%s is left out, as it does not read a video or pictures", camera.name)
    return files


def timed_frames(camera: Camera) -> Iterator[TimedFrame]:
    """The frames that `fps` lets through, once. Pictures come at `fps`, or one a second."""
    return map(preparer_for(camera), _source_frames(camera))


def _source_frames(camera: Camera) -> Iterator[TimedFrame]:
    if camera.source.name == "folder":
        for number, frame in enumerate(FolderSource(camera.address, FolderOptions()).pictures()):
            time = number / (camera.settings.fps or 1)
            yield TimedFrame(frame, number, time, time)
        return
    limit = RateLimit(camera.settings.fps)
    for number, timed in enumerate(read_video(Path(camera.address))):
        # The frame nearest to its turn, so that a time stamp's rounding cannot make it miss.
        if limit.seconds_until_due(timed.offset) < timed.interval / 2:
            limit.count_frame(timed.offset)
            yield TimedFrame(timed.frame, number, timed.offset, timed.offset)


def drawing_paths(target: Path, cameras: Sequence[Camera], inputs: Iterable[Path]) -> dict[str, Path]:
    """`target` is an MP4 file, or a folder that gets one for each camera."""
    if target.suffix.lower() in _OTHER_VIDEO_SUFFIXES and not target.is_dir():
        raise SightdError(f"--draw writes only MP4; call the file {target.with_suffix('.mp4')}")
    if target.suffix.lower() != ".mp4" or target.is_dir():
        paths = {camera.name: target / f"{safe_name(camera.name)}.mp4" for camera in cameras}
    elif len(cameras) == 1:
        paths = {cameras[0].name: target}
    else:
        raise SightdError(f"{target} can hold only one camera; give --draw a folder, or choose one with --camera")
    taken = set(map(os.path.realpath, inputs))
    if clash := next((path for path in paths.values() if os.path.realpath(path) in taken), None):
        raise SightdError(f"{clash} is a camera's source; give --draw another place")
    return paths
