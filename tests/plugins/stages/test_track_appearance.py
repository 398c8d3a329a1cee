"""A box looks the same however FFmpeg stores the frame."""

from dataclasses import replace

import av
import numpy as np
import pytest

from sightd.core.records import PIXEL_FORMATS, Frame
from sightd.imaging.frames import frame_from_av, frame_from_rgb
from sightd.plugins.stages.pixels import Pixels
from sightd.plugins.stages.track.appearance import describe, differences

BOXES = np.array([(0, 0, 32, 64), (32, 0, 64, 64), (64, 0, 96, 64)], float)


@pytest.mark.parametrize("pixels", sorted(PIXEL_FORMATS.keys() - {"gray"}))
@pytest.mark.parametrize(("turns", "mirrored"), [(0, False), (1, False), (3, True)])
def test_each_box_is_most_like_itself(pixels, turns, mirrored):
    # Three colours of one brightness. The first two boxes hold the same ones, the other way up.
    red, green, blue, dark = (200, 70, 70), (60, 145, 60), (80, 100, 220), (40, 40, 40)
    picture = np.array([[red, blue, green], [blue, red, dark]], np.uint8).repeat(32, 0).repeat(32, 1)
    stored = np.rot90(picture, -turns)[:, :: -1 if mirrored else 1]
    frame = frame_from_av(av.VideoFrame.from_ndarray(np.ascontiguousarray(stored), "rgb24").reformat(format=pixels))
    frame = Frame(replace(frame.format, quarter_turns=turns, mirrored=mirrored), frame.planes)
    unlike = differences(describe(Pixels(frame_from_rgb(picture)), BOXES), describe(Pixels(frame), BOXES))
    assert unlike.diagonal().max() < 0.35
    assert unlike[~np.eye(3, dtype=bool)].min() > 0.6
