"""Shows a crop round a new track to a second model, whose mistakes are seldom the detector's own."""

import enum
import math

from sightd.core.labels import group_of, has_group
from sightd.core.overlap import iou
from sightd.core.records import Box, Detection, Rectangle, Size
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.planner import Planner, padded
from sightd.plugins.pipeline.scene import Scene
from sightd.plugins.stages.track.tracker import Tracker
from sightd.plugins.stages.track.tracklet import Tracklet

RULE = "closer_look"
_CROP_SIDES = 2.2  # Of the box's longer side. A detector needs to see some of what is around an object.
_MIN_CROP = 48
_SAME_OBJECT_IOU, _SAME_BOX_IOU = 0.3, 0.6
_LOOKS, _FIRST_PAUSE, _MAX_PAUSE = 3, 0.15, 30.0
# The mean of both models' scores must reach the camera's threshold, but no more than this.
_MAX_BAR = 0.4
_EARLY_MARGIN = 0.05  # Added for each look that is still to come, since a head at the frame's edge passes for a cat.
_SCORE_PER_SIZE = 0.4  # What travel is worth in place of the second score, since that model has blind spots too.


class Verdict(enum.Enum):
    REAL = enum.auto()
    UNDECIDED = enum.auto()
    FALSE = enum.auto()


class CloserLook:
    """One track's looks. They come ever more seldom, so that a false thing that sways costs little."""

    def __init__(self) -> None:
        self._looks, self._due, self._score = 0, -math.inf, 0.0

    def is_due(self, clock: float) -> bool:
        return clock >= self._due

    def judge(self, scene: Scene, track: Tracklet, tracker: Tracker, clock: float) -> Verdict:
        # A user's own label may need its whole scene, and no second model knows it.
        if scene.look_closer is None or not has_group(track.label):
            return Verdict.REAL
        if is_due := self.is_due(clock):
            self._due = clock + min(_FIRST_PAUSE * 2 ** min(self._looks, 10), _MAX_PAUSE)
            if (found := scene.look_closer(_crop_around(track.box, scene.size))) is not None:
                self._take(found, track, tracker)
            elif self._looks < _LOOKS:
                # The look has waited for `max_age` already, and a visitor may be gone before the next.
                scene.remark(RULE, f"the engine has no time for track {track.id}")
                return Verdict.REAL
        own, travel = track.vote.mean_score(track.label), track.has_moved * _SCORE_PER_SIZE * track.movement.furthest
        bar = min(tracker.camera.threshold_for(track.label), _MAX_BAR) + _EARLY_MARGIN * max(0, _LOOKS - self._looks)
        is_real = (own + max(self._score, travel)) / 2 >= bar
        if is_due or is_real:
            scene.remark(
                RULE,
                f"track {track.id} is {'' if is_real else 'not '}confirmed as {track.label}: it scores {own:.2f}, and "
                f"{self._score:.2f} at look {self._looks} or {travel:.2f} by its travel; the mean must be {bar:.2f}",
            )
        if is_real:
            return Verdict.REAL
        return Verdict.FALSE if is_due and self._looks >= _LOOKS else Verdict.UNDECIDED

    def _take(self, found: list[Detection], track: Tracklet, tracker: Tracker) -> None:
        rivals = [other for other in tracker.tracks if other is not track and not other.misses]
        found = [seen for seen in found if _shows(seen, track, rivals)]
        _settle_label(track, found, tracker.camera)
        same = (seen.score for seen in found if group_of(seen.label) == group_of(track.label))
        self._looks, self._score = self._looks + 1, max(same, default=0.0)


def _shows(seen: Detection, track: Tracklet, rivals: list[Tracklet]) -> bool:
    """Whether the box is of this track, and not of a neighbour."""
    overlap, group = iou(seen.box, track.box), group_of(seen.label)
    others = (iou(seen.box, rival.box) for rival in rivals if group_of(rival.label) == group)
    return overlap >= _SAME_OBJECT_IOU and overlap >= max(others, default=0)


def _settle_label(track: Tracklet, found: list[Detection], camera: CameraRules) -> None:
    vote = track.vote
    for seen in found:
        if (
            seen.label in camera.model_labels
            and camera.makes_events(seen.label)
            and iou(seen.box, track.box) >= _SAME_BOX_IOU
        ):
            vote.second_opinion[seen.label] = max(seen.score, vote.second_opinion.get(seen.label, 0.0))
            if seen.score >= camera.threshold_for(seen.label):
                vote.class_ids.setdefault(seen.label, camera.model_labels.index(seen.label))
    vote.elect(camera.makes_events, is_settled=False)


def _crop_around(box: Box, size: Size) -> Rectangle:
    side = round(max(_CROP_SIDES * max(box[2] - box[0], box[3] - box[1]), _MIN_CROP))
    view = Planner(size, [min(side, size[0])], [min(side, size[1])]).view_of(padded(box, 0, 0, size))
    assert view
    return view
