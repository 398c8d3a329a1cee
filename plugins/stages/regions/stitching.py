"""Decides whether a new track continues a lost one. Lines are often drawn at a post, where tracks break."""

import math

from sightd.core.records import Box, Track

_MAX_BREAK_SECONDS = 2.0
_HEADING_SECONDS = 0.5
_MIN_SPEED = 0.2  # In the object's sizes a second. A slower object has no heading.
_SIZE_RATIO = 1.5
_MIN_COSINE = 0.7


class TrackStitcher:
    """Keeps a track's first and last states, and a slightly earlier one from which to tell its heading."""

    __slots__ = ("_earlier", "_recent", "first", "last")

    def __init__(self, track: Track) -> None:
        self.first = self._earlier = self._recent = self.last = track

    def extend(self, track: Track) -> None:
        if track.last_seen - self._recent.last_seen >= _HEADING_SECONDS:
            self._earlier, self._recent = self._recent, track
        self.last = track

    def distance_to(self, new: "TrackStitcher") -> float:
        """How far `new` began from this track's predicted place, in its sizes. Infinite if it is another object."""
        pause, span = new.first.last_seen - self.last.last_seen, self.last.last_seen - self._earlier.last_seen
        size = _size(self.last.box)
        if not (
            0 < pause <= _MAX_BREAK_SECONDS
            and span > 0
            and self.last.confirmed
            and self.last.label == new.last.label
            and size / _SIZE_RATIO < _size(new.last.box) < size * _SIZE_RATIO
        ):
            return math.inf
        velocity = (_centre(self.last.box) - _centre(self._earlier.box)) / span / size
        jump = (_centre(new.first.box) - _centre(self.last.box)) / size
        onward = _centre(new.last.box) - _centre(new.first.box)
        distance = abs(jump - velocity * pause)
        if (
            abs(velocity) >= _MIN_SPEED
            and _dot(velocity, jump) > _MIN_COSINE * abs(velocity) * abs(jump)
            and _dot(velocity, onward) >= 0
            and distance <= 1
        ):
            return distance
        return math.inf


def _size(box: Box) -> float:
    return max(box[2] - box[0], box[3] - box[1])


def _centre(box: Box) -> complex:
    return complex(box[0] + box[2], box[1] + box[3]) / 2


def _dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag
