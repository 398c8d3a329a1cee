"""How long another program's picture takes on this machine, measured now."""

import math
import statistics
import time
from dataclasses import dataclass

import numpy as np

from sightd.core.records import Size
from sightd.daemon.configuration import ResolvedConfig
from sightd.daemon.inference.loading import load_detector
from sightd.imaging.frames import frame_from_rgb
from sightd.models.cards.card import ModelCard

_MIN_RUNS, _MAX_RUNS, _ENOUGH_SECONDS = 3, 15, 3.0
_THRESHOLD = 0.4


@dataclass(frozen=True)
class Timing:
    size: Size
    inference: float
    wait: float
    """In seconds, while every camera has a frame for the engine."""


def time_requests(resolved: ResolvedConfig) -> Timing:
    measured = [_measure(resolved, card) for card in resolved.cards]
    size, inference = measured[0]
    wait = 0.0
    for camera in resolved.config.cameras:
        _, frame = measured[resolved.cards.index(resolved.card_of(camera))]
        # Between two pictures a camera is owed its priority times a picture's time, which it takes in whole frames.
        wait += frame * math.ceil(camera.settings.priority * (inference / frame))
    return Timing(size, inference, wait)


def _measure(resolved: ResolvedConfig, card: ModelCard) -> tuple[Size, float]:
    with resolved.blame_model(card):
        detector = load_detector(card, resolved.config.engine)
    width, height = detector.size
    frame = frame_from_rgb(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))
    detector.detect(frame, _THRESHOLD)
    times: list[float] = []
    while len(times) < _MIN_RUNS or (len(times) < _MAX_RUNS and sum(times) < _ENOUGH_SECONDS):
        started = time.perf_counter()
        detector.detect(frame, _THRESHOLD)
        times.append(time.perf_counter() - started)
    return detector.size, statistics.median(times)
