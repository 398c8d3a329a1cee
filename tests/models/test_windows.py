"""A real detector on windows of its input."""

import numpy as np
import pytest
from PIL import Image

from sightd.backends.options import compile_options
from sightd.core.errors import ModelError
from sightd.core.overlap import iou
from sightd.daemon.inference.closer_look import closer_input
from sightd.imaging.frames import frame_from_rgb
from sightd.models import frame_detector
from sightd.models.cards.resolve import resolve_card
from sightd.models.frame_detector import FrameDetector
from tests.support.needs import ROOT, native, shared

WINDOWS = (0, 0, 96, 96), (160, 160, 352, 352)


def detector_of(model="starter", backend="native"):
    return FrameDetector(resolve_card(model), None, native(backend), compile_options(1))


def best_box(detector, windows=()):
    picture = Image.new("RGB", (768, 768), "grey")
    picture.paste(Image.open(ROOT / "plugins/sources/samples/astronaut.jpg").resize((240, 240)), (390, 390))
    decode = detector.run(*detector.input.select(frame_from_rgb(np.asarray(picture)), None, windows))
    return decode(0.25, ("person",)).detections[0].box


def test_a_window_shows_the_box_that_the_whole_frame_shows():
    detector = detector_of()
    assert iou(best_box(detector), best_box(detector, WINDOWS)) > 0.85
    with pytest.raises(IndexError):
        best_box(detector, WINDOWS[:1])
    assert closer_input(detector.card, detector.input).size == (256, 256)


def test_a_graph_that_refuses_a_small_size_sees_whole_frames(monkeypatch):
    def refuse(*_):
        raise ModelError("a reshape does not fit", "size")

    monkeypatch.setattr(frame_detector, "prepared", refuse)
    detector = detector_of()
    assert best_box(detector, WINDOWS[:1]) == best_box(detector)
    assert detector.input.grid((768, 768)) is None


def test_other_backends_and_heads_whose_boxes_scale_with_the_input_take_no_windows():
    on_numpy = detector_of(backend="numpy")
    assert (on_numpy.input.window_step, closer_input(on_numpy.card, on_numpy.input).size) == (None, on_numpy.size)
    assert detector_of(str(next(shared("models/fastestdet").glob("*.param")))).input.window_step is None
