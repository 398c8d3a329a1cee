"""Runs a detector over picture and video files, frame by frame."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from sightd.core.errors import SourceError
from sightd.core.messages import Message, detections_message
from sightd.core.records import DetectionResult, Frame
from sightd.imaging.drawing import draw_detections, save_picture, video_writer
from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.pictures import is_picture, read_picture
from sightd.imaging.preparation import Preparer
from sightd.imaging.scaler import Scaler
from sightd.imaging.video import read_video
from sightd.models.frame_detector import FrameDetector


class FileDetection:
    def __init__(
        self, detector: FrameDetector, threshold: float, draw_folder: Path | None, inputs: Iterable[Path]
    ) -> None:
        self._detector = detector
        self._threshold = threshold
        self._draw_folder = draw_folder
        self._taken = {os.path.realpath(path) for path in inputs}
        self._seq = count(1)

    def messages(self, path: Path) -> Iterator[Message]:
        return self._picture(path) if is_picture(path) else self._video(path)

    def _picture(self, path: Path) -> Iterator[Message]:
        rgb = read_picture(path)
        result, message = self._detect(frame_from_rgb(rgb), path, 0)
        if self._draw_folder:
            save_picture(draw_detections(rgb, result.detections), self._free_name(self._draw_folder / path.name))
        yield message

    def _video(self, path: Path) -> Iterator[Message]:
        scaler, preparer, append, fault = Scaler(), Preparer(), None, None
        with contextlib.ExitStack() as stack:
            try:
                for index, timed in enumerate(read_video(path)):
                    frame = preparer.prepare(timed.frame)
                    result, message = self._detect(frame, path, index)
                    if self._draw_folder:
                        target = self._draw_folder / f"{path.stem}.mp4"
                        append = append or stack.enter_context(video_writer(self._free_name(target)))
                        rgb = scaler.scale(frame, frame.format.upright_size)
                        append(draw_detections(rgb, result.detections), timed.offset)
                    yield message
            except SourceError as error:
                # What has been drawn so far is kept.
                fault = error
        if fault:
            raise fault

    def _detect(self, frame: Frame, path: Path, index: int) -> tuple[DetectionResult, Message]:
        wall, started = time.time(), time.monotonic()
        result = self._detector.detect(frame, self._threshold)
        return result, detections_message(
            camera=str(path),
            seq=next(self._seq),
            frame=index,
            time=wall,
            age=time.monotonic() - started,
            size=frame.format.upright_size,
            findings=result,
        )

    def _free_name(self, wanted: Path) -> Path:
        """Returns a name that is neither an input nor another result of this run."""
        names = (wanted if number == 1 else wanted.with_stem(f"{wanted.stem}-{number}") for number in count(1))
        name = next(name for name in names if os.path.realpath(name) not in self._taken)
        self._taken.add(os.path.realpath(name))
        return name
