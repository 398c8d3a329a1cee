"""Says which boxes are one object. Whether that object is real, and has arrived, is for `arrival` to say."""

from collections.abc import Collection

from sightd.core.overlap import area, iou, shared_area
from sightd.core.records import Box
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Scene, Sighting
from sightd.plugins.stages.pixels import Pixels
from sightd.plugins.stages.track.detections import MAX_BOXES, FrameDetections
from sightd.plugins.stages.track.flow import OpticalFlow
from sightd.plugins.stages.track.kalman import Prediction
from sightd.plugins.stages.track.matching import match
from sightd.plugins.stages.track.options import TrackOptions
from sightd.plugins.stages.track.tracklet import Tracklet, TrackState, update_appearances

Assignments = dict[Tracklet, list[Sighting]]
"""Each detected track's box, followed by any second boxes on the same object."""

MAX_TRACKS = MAX_BOXES
_TENTATIVE_MISSES, _TENTATIVE_SECONDS = 2, 0.5
_MIN_SHARE_IN_FRAME, _LEAVING_SECONDS = 0.7, 1.0
_UNMOVED_IOU = 0.3


class Tracker:
    def __init__(self, options: TrackOptions, camera: CameraRules) -> None:
        self.options, self.camera = options, camera
        self.tracks: list[Tracklet] = []
        self._flow = OpticalFlow()

    def update(
        self, scene: Scene, sightings: list[Sighting], pixels: Pixels, clock: float, unseen: Collection[Tracklet] = ()
    ) -> Assignments:
        """Takes a frame that the detector saw. The `unseen` tracks lie where it did not look, and stay as they are."""
        if scene.new_view:
            self._change_view(scene, sightings)
        tracks = [track for track in self.tracks if track not in unseen]
        if not sightings and not tracks:
            return {}
        detections = FrameDetections(sightings, pixels, self.camera)
        predictions = [track.kalman.predict(scene.time) for track in tracks]
        forecasts = self._flow.forecast(scene, tracks, predictions) if self.options.flow else predictions
        indices = match(tracks, forecasts, detections, clock, pixels)
        matches = {index: track for track, index in zip(tracks, indices, strict=True) if index >= 0}
        new = self._start_tracks(scene, detections, matches, clock)
        assignments = {track: detections.boxes_on(index) for index, track in (matches | new).items()}
        for track, prediction, index in zip(tracks, predictions, indices, strict=True):
            if index >= 0:
                is_strong = not detections.weak_for(track.label)[index]
                track.hit(detections.sightings[index], prediction, scene.time, clock, pixels, is_strong=is_strong)
            else:
                self._miss(track, prediction, scene.time, clock, pixels)
        if rows := list(matches):
            seen, shares = detections.appearances[rows], detections.visible_shares[rows]
            update_appearances([*matches.values()], seen, shares, scene.time)
        self.tracks += new.values()
        for track, boxes in assignments.items():
            track.vote.add(boxes)
            if (
                track.state is not TrackState.TENTATIVE
                or scene.may_be_last
                or self._has_enough_frames(track, scene.time)
            ):
                track.state = TrackState.STATIONARY if track.spot.is_parked else TrackState.ACTIVE
        return assignments

    def end_tracks(self, clock: float) -> None:
        """Ends the tracks that are long missed, and the least established if there are too many."""
        for track in self.tracks:
            if track.state is TrackState.STATIONARY and track.misses and track.is_trusted(clock):
                track.last_evidence = clock
        alive = [track for track in self.tracks if not track.misses or clock - track.last_evidence <= self._wait(track)]
        if len(alive) > MAX_TRACKS:
            alive.sort(key=lambda track: (not track.misses, track.hits, track.last_evidence))
            alive = sorted(alive[-MAX_TRACKS:], key=lambda track: track.id)
        self.tracks = alive

    def _wait(self, track: Tracklet) -> float:
        if track.state is TrackState.TENTATIVE and track.misses >= _TENTATIVE_MISSES:
            return min(self.options.patience, _TENTATIVE_SECONDS)
        if track.state is TrackState.LEAVING:
            return min(self.options.patience, _LEAVING_SECONDS)
        return self.options.patience

    def _has_enough_frames(self, track: Tracklet, time: float) -> bool:
        options = self.options
        # Sums of frame intervals fall slightly short.
        is_old_enough = time - track.first_seen >= options.confirm_after - 1e-6
        return is_old_enough and track.hits >= options.confirm_frames and track.strong_hits >= options.strong_frames

    def _miss(self, track: Tracklet, prediction: Prediction, time: float, clock: float, pixels: Pixels) -> None:
        track.misses += 1
        if track.state is TrackState.TENTATIVE:
            return
        is_there = self.options.parked_patience > 0 and track.is_trusted(clock) and track.spot.is_unchanged(pixels)
        if is_there or track.spot.is_parked:
            track.kalman.stop(time, track.spot.box)
            track.state = TrackState.STATIONARY if is_there else TrackState.LOST
        else:
            track.state = TrackState.LEAVING if _is_outside(prediction.box, pixels) else TrackState.LOST

    def _start_tracks(
        self, scene: Scene, detections: FrameDetections, matches: dict[int, Tracklet], clock: float
    ) -> dict[int, Tracklet]:
        """A weak box starts nothing, and nor does one that is nested with a tracked box, such as a person's torso."""
        new: dict[int, Tracklet] = {}
        for index, sighting in enumerate(detections.sightings):
            if sighting.weak or index in matches:
                continue
            if tracked := [other for other in detections.nested_with(index) if other in matches or other in new]:
                detections.duplicates.setdefault(detections.sightings[tracked[0]], []).extend(
                    detections.boxes_on(index)
                )
            else:
                appearance = detections.appearances[index]
                new[index] = Tracklet(scene.new_track_id(), sighting, appearance, scene.time, clock, scene.size)
        return new

    def _change_view(self, scene: Scene, sightings: list[Sighting]) -> None:
        """It may be only a lamp or a damaged frame, so a track that is parked or is where it should be goes on."""

        def goes_on(track: Tracklet) -> bool:
            box = track.kalman.predict(scene.time).box
            return track.spot.is_parked or any(iou(box, sighting.box) >= _UNMOVED_IOU for sighting in sightings)

        self.tracks = list(filter(goes_on, self.tracks))


def _is_outside(box: Box, pixels: Pixels) -> bool:
    return shared_area(box, (0, 0, *pixels.size)) < _MIN_SHARE_IN_FRAME * area(box)
