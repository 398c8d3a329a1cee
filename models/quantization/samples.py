"""Takes a bounded number of pictures from a folder or a video, and keeps them at the network's size."""

import logging
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from sightd.core.errors import SourceError
from sightd.core.records import Floats, Frame
from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.network_input import InputSpec, Region
from sightd.imaging.pictures import is_picture, list_pictures, read_picture
from sightd.imaging.preparation import Preparer
from sightd.imaging.scaler import Scaler
from sightd.imaging.tensor import TensorMaker
from sightd.imaging.video import CutShortError, read_video
from sightd.models.autodetect.photos import collages

log = logging.getLogger(__name__)

MAX_SAMPLES = 64
MAX_VIDEO_FRAMES = 30_000
_MIN_CONTRAST = 8


class Sample(NamedTuple):
    picture: Frame
    region: Region

    @classmethod
    def of(cls, frame: Frame, spec: InputSpec) -> "Sample":
        frame, region = spec.select(frame)
        rgb = Scaler().scale(frame, (region.placement.width, region.placement.height))
        return cls(frame_from_rgb(rgb.copy()), region)

    @property
    def is_blank(self) -> bool:
        """Such a picture says nothing of the ranges, and its one rounding error would pass for a bias."""
        return bool(np.ptp(self.picture.planes[0].reshape(-1, 3), axis=0).max() < _MIN_CONTRAST)

    def tensor(self, spec: InputSpec) -> Floats:
        return TensorMaker(spec.preprocessing, self.region.placement).make(self.picture)


def read_samples(path: Path, spec: InputSpec) -> list[Sample]:
    """The samples are spread evenly over the folder or the video."""
    if os.path.isdir(path):
        samples = _from_folder(path, spec)
    else:
        samples = [Sample.of(frame_from_rgb(read_picture(path)), spec)] if is_picture(path) else _from_video(path, spec)
    if not (samples := [sample for sample in samples if not sample.is_blank]):
        raise SourceError(f"{path} holds only blank pictures; calibrate on some that show a scene")
    return samples


def built_in_samples(spec: InputSpec) -> list[Sample]:
    """People and cats, for a camera that saw neither while it was recorded. Every second collage is a mirror image."""
    return [Sample.of(collage.frame, spec) for collage in collages(())[::2]]


def spread(samples: Sequence[Sample], count: int) -> list[Sample]:
    return [samples[index] for index in _evenly(len(samples), count)]


def _evenly(total: int, count: int) -> Iterator[int]:
    count = min(count, total)
    return (index * total // count for index in range(count))


def _from_folder(folder: Path, spec: InputSpec) -> list[Sample]:
    paths, samples, problems = list_pictures(folder), [], []
    for index in tqdm(list(_evenly(len(paths), MAX_SAMPLES)), "reading", unit=" pictures", disable=None):
        try:
            samples.append(Sample.of(frame_from_rgb(read_picture(paths[index])), spec))
        except SourceError as error:
            problems.append(error)
    if not samples:
        raise problems[0]
    for problem in problems:
        log.warning("left out: %s", problem)
    return samples


def _from_video(path: Path, spec: InputSpec) -> list[Sample]:
    """A video's length is not known before its end, so every second sample is dropped when there are too many."""
    samples: list[Sample] = []
    preparer, interval, index = Preparer(), 1, 0
    try:
        frames = islice(read_video(path), MAX_VIDEO_FRAMES)
        for index, timed in enumerate(tqdm(frames, "reading", unit=" frames", disable=None)):
            if index == len(samples) * interval:
                samples.append(Sample.of(preparer.prepare(timed.frame), spec))
            if len(samples) > MAX_SAMPLES:
                samples, interval = samples[::2], 2 * interval
    except CutShortError as error:
        log.warning("%s", error)
    if index + 1 == MAX_VIDEO_FRAMES:
        log.warning("only the first %s frames of %s are used", f"{MAX_VIDEO_FRAMES:,}", path)
    return samples
