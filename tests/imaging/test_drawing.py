import numpy as np
import pytest

from sightd.imaging import drawing


def tagged(text):
    pen = drawing.Pen(np.zeros((40, 120, 3), np.uint8))
    pen.tag((0, 30), text, (255, 255, 255))
    return pen.image.tobytes()


def test_letters_beyond_ascii_are_told_apart():
    if not drawing._wider_font(14):
        pytest.skip("needs the font DejaVu Sans")
    assert len({tagged(label) for label in ("Tur", "Tür", "Tör", "Tжr")}) == 4


def test_without_a_font_for_them_accents_are_dropped(monkeypatch):
    monkeypatch.setattr(drawing, "_wider_font", lambda _: None)
    assert tagged("Tür café") == tagged("Tur cafe")
