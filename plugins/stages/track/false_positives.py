"""Still things that the detector takes for objects, such as a post. Each is announced once, and hides no visitor."""

import math
from collections import deque
from dataclasses import dataclass

from sightd.core.overlap import iou, shared_area
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Sighting
from sightd.plugins.stages.track.background import BackgroundModel
from sightd.plugins.stages.track.pixels import Pixels
from sightd.plugins.stages.track.state import MOVED_IOU, TrackState, scores_well
from sightd.plugins.stages.track.template import Template

_MAX_KNOWN, _CHECKS_PER_FRAME = 64, 2
_SAME_PLACE_IOU = 0.5
# An object that was seen entering is more likely a visitor who waits, so it is suspected later.
_SUSPECT_SECONDS, _SUSPECT_SECONDS_IF_ENTERED = 10.0, 60.0
_GONE_SECONDS = 5.0  # A shorter change is more likely something undetected that passes in front.


@dataclass
class _FalsePositive:
    label: str
    template: Template
    changed_at: float = math.inf


class StaticFalsePositives:
    """Remembers the tracks that were confirmed although they had not entered, moved or scored well."""

    def __init__(self, background: BackgroundModel) -> None:
        self._background, self._known = background, deque[_FalsePositive](maxlen=_MAX_KNOWN)

    def forget_gone(self, pixels: Pixels, sightings: list[Sighting], time: float) -> None:
        """A post never leaves. Whatever does leave was a visitor, who must be announced again on their return."""
        for _ in range(0 if self._background.is_blank else min(_CHECKS_PER_FRAME, len(self._known))):
            known = self._known.popleft()
            is_overlapped = any(shared_area(sighting.box, known.template.box) > 0 for sighting in sightings)
            is_there = is_overlapped or known.template.is_unchanged(pixels)
            known.changed_at = math.inf if is_there else min(known.changed_at, time)
            if time - known.changed_at < _GONE_SECONDS:
                self._known.append(known)

    def was_announced_before(self, track: TrackState, pixels: Pixels, time: float) -> bool:
        """Checks a track that is about to be confirmed, and remembers it if it may be a false positive."""
        if track.is_credible:
            return False
        is_known = self._is_known(track, pixels)
        if not is_known and not track.was_seen_entering:
            self._known.append(_FalsePositive(track.label, Template(pixels, track.box, time, self._background)))
        return is_known

    def is_displaced(self, track: TrackState, sighting: Sighting, pixels: Pixels, camera: CameraRules) -> bool:
        """Whether the track is a false positive, and the box shows someone in front of it, who needs a new visit."""
        min_age = _SUSPECT_SECONDS_IF_ENTERED if track.was_seen_entering else _SUSPECT_SECONDS
        if track.is_credible or not (track.is_false_positive or track.last_seen - track.first_seen >= min_age):
            return False
        if max(iou(track.box, sighting.box), iou(track.spot.box, sighting.box)) < MOVED_IOU:
            return not track.spot.is_visible_part(sighting.box, pixels)
        if track.is_false_positive:
            return not self._is_known(track, pixels)
        template, threshold = track.spot.template, camera.threshold_for(sighting.label)
        return scores_well(sighting.score, threshold) and template is not None and not template.is_unchanged(pixels)

    def _is_known(self, track: TrackState, pixels: Pixels) -> bool:
        templates = (known.template for known in self._known if known.label == track.label)
        return any(iou(old.box, track.spot.box) >= _SAME_PLACE_IOU and old.is_identical(pixels) for old in templates)
