import pytest

from sightd.backends.options import compile_options
from sightd.models.cards.resolve import resolve_card
from sightd.models.frame_detector import FrameDetector
from tests.support.outputs.recorders import FakeDaemon
from tests.support.toy import LABELS, write_toy_model


@pytest.fixture(scope="module")
def toy_detector(tmp_path_factory):
    card = resolve_card(str(write_toy_model(tmp_path_factory.mktemp("toy"))))
    return FrameDetector(card, None, "numpy", compile_options(1))


@pytest.fixture
def daemon(toy_detector):
    return FakeDaemon(LABELS, toy_detector.detect)
