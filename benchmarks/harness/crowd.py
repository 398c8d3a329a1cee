"""The time that tracking and rules take for a made-up crowd."""

import time

import numpy as np

from benchmarks.harness.footage import DefaultPipeline, detect_among
from sightd.core.records import Detection, Frame, FrameFormat
from sightd.core.rules import CameraRules, Line, Zone

STAGES = ("filter", "track", "moved", "visits", "zones", "lines")
RULES = CameraRules(
    zones={
        "left": Zone(((0, 0), (0.4, 0), (0.3, 1), (0, 1)), loiter=5),
        "middle": Zone(((0.3, 0.3), (0.5, 0.2), (0.7, 0.3), (0.7, 0.8), (0.3, 0.8))),
        "low": Zone(((0, 0.7), (1, 0.7), (1, 1), (0, 1))),
    },
    lines={"upright": Line(((0.5, 0), (0.5, 1))), "level": Line(((0, 0.5), (1, 0.5)))},
)
WEAK_BOXES = 10
_SIZE = _WIDTH, _HEIGHT = 1280, 720
_HALF_BOX = np.array([20, 50])
_RATE, _FRAMES, _FRAMES_TO_SETTLE = 5, 200, 20


def crowd(objects: int) -> list[list[Detection]]:
    """Two in three walk in circles, and the rest stand. The detector misses one box in twenty, and adds weak ones."""
    random = np.random.default_rng(0)
    centres = random.uniform((150, 180), (_WIDTH - 150, _HEIGHT - 180), (objects, 2))
    phases, radii = random.uniform(0, 2 * np.pi, objects), 120 * (np.arange(objects) % 3 > 0)
    frames = []
    for number in range(_FRAMES):
        angles = phases + 0.6 * number / _RATE
        places = centres + (radii * [np.cos(angles), np.sin(angles)]).T + random.normal(0, 1, (objects, 2))
        scored = [(0.8, centre) for centre in places if random.random() > 0.05]
        scored += [(0.3, centre) for centre in random.uniform(_HALF_BOX, _SIZE - _HALF_BOX, (WEAK_BOXES, 2))]
        corners = [
            (score, np.concatenate([centre - _HALF_BOX, centre + _HALF_BOX]).tolist()) for score, centre in scored
        ]
        frames.append([Detection("person", 0, score, tuple(box)) for score, box in corners])
    return frames


def milliseconds(stages: tuple[str, ...], objects: int, rounds: int) -> np.ndarray:
    """Returns each frame's fastest round."""
    layout, random = FrameFormat("yuv420p", *_SIZE), np.random.default_rng(0)
    frame = Frame(layout, tuple(random.integers(0, 256, shape, np.uint8) for shape in layout.plane_shapes))
    frames, times = crowd(objects), np.empty((rounds, _FRAMES))
    for row in times:
        pipeline = DefaultPipeline(stages, RULES)
        for number, detections in enumerate(frames):
            started = time.thread_time()
            pipeline.analyse((number, number / _RATE, frame), detect_among(detections))
            row[number] = 1000 * (time.thread_time() - started)
    return times.min(axis=0)[_FRAMES_TO_SETTLE:]
