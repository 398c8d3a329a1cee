"""Starts, continues and ends tracks."""

from sightd.core.overlap import area, iou, shared_area
from sightd.core.records import Box, Size
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Scene, Sighting
from sightd.plugins.stages.track.appearance import Pixels
from sightd.plugins.stages.track.background import BackgroundModel
from sightd.plugins.stages.track.detections import MAX_BOXES, FrameDetections
from sightd.plugins.stages.track.false_positives import StaticFalsePositives
from sightd.plugins.stages.track.kalman import Prediction
from sightd.plugins.stages.track.lifetime import deserves_confirmation, patience_with
from sightd.plugins.stages.track.matching import match
from sightd.plugins.stages.track.options import TrackOptions
from sightd.plugins.stages.track.parking import (
    box_in_place,
    has_better_claim,
    is_covered,
    is_passer_by,
    remember_places,
)
from sightd.plugins.stages.track.state import TrackState, learn_looks

Assignments = dict[TrackState, Sighting]
_Owners = dict[int, TrackState]
"""By the index of their box in the view."""

RULE = "track"
MAX_TRACKS = MAX_BOXES
_SHARE_IN_FRAME = 0.7
_COASTING_SECONDS = 0.5
_UNMOVED_IOU = 0.3
_EXCLUDED_SECONDS = 3.0
"""Scores and boxes vary, so a track that fails new rules gets this long to meet them."""


class Tracker:
    def __init__(self, options: TrackOptions, camera: CameraRules) -> None:
        self._options, self._camera = options, camera
        self.targets: list[TrackState] = []
        self.scenery, self._time = BackgroundModel(), 0.0
        self._fixtures = StaticFalsePositives(self.scenery)

    def reconfigure(self, options: TrackOptions, camera: CameraRules) -> None:
        """Each track must meet the new rules soon, or weak boxes and unchanged pixels could hold it for hours."""
        self._options, self._camera = options, camera
        for target in self.targets:
            if target.excluded_since is None:
                target.excluded_since = self._time

    def look(self, scene: Scene, sightings: list[Sighting]) -> Assignments:
        """Takes in a frame that the detector saw. A held sighting among the claims is not yet in the scene."""
        time, pixels = scene.time, Pixels(scene.frame)
        places = [it.stand.box if it.stand.settled else it.box for it in self.targets]
        self.scenery.watch(pixels, time, places + [it.box for it in sightings])
        if self.scenery.is_new:
            self._change_view(scene, sightings)
        self._fixtures.forget_gone(pixels, sightings, time)
        if not sightings and not self.targets:
            return {}
        view = FrameDetections(sightings, pixels)
        forecasts = {it: it.motion.forecast(time) for it in self.targets}
        owners, unchanged = self._assign(forecasts, view, pixels, time)
        for index, target in list(owners.items()):
            if self._fixtures.must_give_way(target, view.sightings[index], pixels, self._camera):
                self._end_displaced(scene, owners.pop(index))
                del forecasts[target]
        for index, target in owners.items():
            target.see(view.sightings[index], forecasts.pop(target), time, pixels)
        if taken := list(owners):
            learn_looks(list(owners.values()), view.looks[taken], view.clear_shares[taken], time)
        self._start_tracks(scene, view, owners, pixels)

        claims = {target: self._count(scene, target, view, index, pixels) for index, target in owners.items()}
        for target, forecast in forecasts.items():
            if box := self._miss(scene, target, forecast, owners, pixels, unchanged=target in unchanged):
                claims[target] = target.held_sighting(_clipped(box, scene.size))
        detected = (it for index, it in owners.items() if not view.sightings[index].weak)
        remember_places(detected, pixels, time, self.scenery)
        return claims

    def forget(self, scene: Scene) -> None:
        """Ends the tracks that have been missed for too long, and the least established if there are too many."""
        ended, self._time = set(), scene.time
        for target in self.targets:
            if target.excluded_since is not None and target.meets(self._camera, scene.size):
                target.excluded_since = None
            if target.excluded_since is not None and scene.time - target.excluded_since >= _EXCLUDED_SECONDS:
                ended.add(target)
                scene.remark(RULE, f"track {target.id} ends: the reloaded rules exclude it")
            elif target.excused and target.is_trusted(scene.time):
                target.last_sign = scene.time
            elif target.misses and (gone := scene.time - target.last_sign) > patience_with(target, self._options):
                ended.add(target)
                if target.confirmed:
                    patience = patience_with(target, self._options)
                    reason = f"track {target.id} ends: no sign of it for {gone:.2f} s, and it had {patience:.2f} s"
                    scene.remark(RULE, reason)
        if (excess := len(self.targets) - len(ended) - MAX_TRACKS) > 0:
            missed = [it for it in self.targets if it.misses and it not in ended]
            for target in sorted(missed, key=lambda it: (it.confirmed, it.stand.seconds, it.last_sign))[:excess]:
                ended.add(target)
                scene.remark(RULE, f"track {target.id} ends: there is room for {MAX_TRACKS} tracks")
        self.targets = [it for it in self.targets if it not in ended]

    def _change_view(self, scene: Scene, sightings: list[Sighting]) -> None:
        """It may be only a lamp or a damaged frame, so what stands or is where it should be goes on."""
        scene.new_view, kept = True, []
        for target in self.targets:
            box = target.motion.forecast(scene.time).box
            if target.stand.has_settled or any(iou(box, it.box) >= _UNMOVED_IOU for it in sightings):
                kept.append(target)
            elif target.confirmed:
                scene.remark(RULE, f"track {target.id} ends: the whole view changed")
        self.targets = kept

    def _assign(
        self, forecasts: dict[TrackState, Prediction], view: FrameDetections, pixels: Pixels, time: float
    ) -> tuple[_Owners, set[TrackState]]:
        """Also returns the targets with no box whose places are unchanged."""
        owners, missed, unchanged = _Owners(), [], set()
        for target, index in zip(self.targets, match(self.targets, list(forecasts.values()), view, time), strict=True):
            if index >= 0 and _may_take(target, view.sightings[index], pixels):
                owners[index] = target
            else:
                missed.append(target)
        for target in missed:
            if self._may_be_excused(target, time) and target.stand.is_unchanged(pixels):
                if (there := box_in_place(target, view)) is None:
                    unchanged.add(target)
                elif there not in owners or has_better_claim(target, owners[there]):
                    owners[there] = target
        return owners, unchanged

    def _may_be_excused(self, target: TrackState, time: float) -> bool:
        has_stood = target.confirmed and target.stand.has_settled
        return has_stood and self._options.parked_patience > 0 and target.is_trusted(time)

    def _end_displaced(self, scene: Scene, target: TrackState) -> None:
        """Were it left waiting, a real person who was taken for scenery would count twice."""
        self.targets.remove(target)
        if target.confirmed:
            scene.remark(RULE, f"track {target.id} ends: it never moved or scored well, and another is in its place")

    def _start_tracks(self, scene: Scene, view: FrameDetections, owners: _Owners, pixels: Pixels) -> None:
        for index, sighting in enumerate(view.sightings):
            if sighting.weak or index in owners:
                continue
            if outer := [it for it in view.nested_with(index) if it in owners]:
                first = view.sightings[outer[0]]
                view.seconds[first] = [*view.seconds.get(first, ()), sighting, *view.seconds.get(sighting, ())]
            else:
                number, came = scene.new_track_id(), self.scenery.shows_through(sighting.box, pixels) is False
                owners[index] = TrackState(number, sighting, view.looks[index], scene.time, scene.size, came=came)
                self.targets.append(owners[index])

    def _count(self, scene: Scene, target: TrackState, view: FrameDetections, index: int, pixels: Pixels) -> Sighting:
        sighting = view.sightings[index]
        seconds = view.seconds.get(sighting, ())
        target.count([sighting, *seconds], self._camera)
        if not target.confirmed and deserves_confirmation(target, scene.time, self._options):
            target.is_fixture = self._fixtures.has_arrived_before(target, pixels, scene.time)
            target.confirmed = not target.is_fixture
        for it in seconds:
            if not it.weak:
                overlap = iou(it.box, sighting.box)
                scene.remark(RULE, f"it is a second box on track {target.id}, with an IoU of {overlap:.2f}", it)
        return sighting

    def _miss(
        self,
        scene: Scene,
        target: TrackState,
        forecast: Prediction,
        owners: _Owners,
        pixels: Pixels,
        *,
        unchanged: bool,
    ) -> Box | None:
        """Where it must be all the same, if that is sure enough to show."""
        target.miss()
        target.excused = unchanged or self._is_hidden(scene, target, owners, pixels)
        if target.excused or target.stand.settled:
            target.motion.rest_in(target.stand.box, scene.time)
            return target.stand.box if unchanged and target.is_credible else None
        box = forecast.box
        target.leaving = shared_area(box, (0, 0, *scene.size)) < _SHARE_IN_FRAME * area(box)
        # After a gap in the stream the prediction is too vague to show.
        unseen = scene.time - min(target.last_strong, target.motion.time)
        is_fresh = unseen < min(_COASTING_SECONDS, self._options.patience)
        is_moving = target.has_travelled and not target.leaving
        return box if target.confirmed and is_fresh and is_moving else None

    def _is_hidden(self, scene: Scene, target: TrackState, owners: _Owners, pixels: Pixels) -> bool:
        """For a missed target whose place has changed."""
        stand = target.stand
        if not stand.vacated and stand.place and stand.place.is_empty(pixels, self.scenery):
            stand.vacated = True
            scene.remark(RULE, f"the place of track {target.id} looks as it did before it came")
        if stand.vacated or not self._may_be_excused(target, scene.time):
            return False
        return (self.scenery.is_blank and stand.settled) or is_covered(target, owners.values())


def _may_take(target: TrackState, sighting: Sighting, pixels: Pixels) -> bool:
    if sighting.weak and not (target.is_credible or target.would_travel_to(sighting.box, pixels)):
        return False
    return not is_passer_by(target, sighting.box, pixels)


def _clipped(box: Box, size: Size) -> Box:
    return max(box[0], 0.0), max(box[1], 0.0), min(box[2], float(size[0])), min(box[3], float(size[1]))
