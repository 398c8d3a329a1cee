"""A built-in camera for trying sightd out: three photos drift across the frame, one after another."""

import itertools
import math
import time
from collections.abc import Generator
from pathlib import Path
from typing import ClassVar

import numpy as np

from sightd.core.errors import SourceError
from sightd.core.records import Frame
from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.pictures import list_pictures, read_picture
from sightd.plugins.protocols import Pace
from sightd.plugins.sources.playback import PlaybackOptions

ADDRESS = "demo:photos"
SAMPLES = Path(__file__).with_name("samples")
_WIDTH, _HEIGHT = 640, 480
_RATE = 15
_FRAMES_PER_PHOTO = 25
_BACKGROUND_GREY = 96


class DemoSource:
    Options: ClassVar[type] = PlaybackOptions
    pace: ClassVar[Pace] = "recording"

    def __init__(self, address: str, options: PlaybackOptions) -> None:
        if address.lower() != ADDRESS:
            raise SourceError(f"the built-in source is {ADDRESS}")
        self._options = options

    def frames(self) -> Generator[Frame, None, None]:
        photos = [read_picture(path) for path in list_pictures(SAMPLES)]
        due = time.monotonic()
        for photo in itertools.cycle(photos) if self._options.loop else photos:
            height, width, _ = photo.shape
            for progress in np.linspace(0, 1, _FRAMES_PER_PHOTO):
                left = round(progress * (_WIDTH - width))
                top = round((1 + math.sin(2 * math.pi * progress) / 2) * (_HEIGHT - height) / 2)
                canvas = np.full((_HEIGHT, _WIDTH, 3), _BACKGROUND_GREY, np.uint8)
                canvas[top : top + height, left : left + width] = photo
                time.sleep(max(0, due - time.monotonic()))
                due = max(due + 1 / _RATE, time.monotonic())
                yield frame_from_rgb(canvas)
