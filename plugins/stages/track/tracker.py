"""Starts, continues and ends tracks."""

from sightd.core.overlap import area, iou, shared_area
from sightd.core.records import Box, Size
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Scene, Sighting
from sightd.plugins.stages.track import parking
from sightd.plugins.stages.track.background import BackgroundModel
from sightd.plugins.stages.track.detections import MAX_BOXES, FrameDetections
from sightd.plugins.stages.track.false_positives import StaticFalsePositives
from sightd.plugins.stages.track.kalman import Prediction
from sightd.plugins.stages.track.lifetime import TrackOptions, can_be_confirmed, patience_for
from sightd.plugins.stages.track.matching import match
from sightd.plugins.stages.track.pixels import Pixels
from sightd.plugins.stages.track.state import TrackState, update_appearances

Assignments = dict[TrackState, Sighting]
_Matches = dict[int, TrackState]  # By the index of the track's box in `FrameDetections`.

RULE = "track"
MAX_TRACKS = MAX_BOXES
_MIN_SHARE_IN_FRAME, _COASTING_SECONDS = 0.7, 0.5
_UNMOVED_IOU = 0.3
_EXCLUDED_SECONDS = 3.0  # Scores and boxes vary, so a track that fails reloaded rules gets this long to meet them.


class Tracker:
    def __init__(self, options: TrackOptions, camera: CameraRules) -> None:
        self.options, self.camera = options, camera
        self.tracks: list[TrackState] = []
        self.background, self._time = BackgroundModel(), 0.0
        self._false_positives = StaticFalsePositives(self.background)

    def reconfigure(self, options: TrackOptions, camera: CameraRules) -> None:
        """Each track must meet the new rules soon, or weak boxes and unchanged pixels could hold it for hours."""
        self.options, self.camera = options, camera
        for track in self.tracks:
            if track.excluded_since is None:
                track.excluded_since = self._time

    def update(self, scene: Scene, sightings: list[Sighting]) -> Assignments:
        """Takes a frame that the detector saw. The held sightings in the result are not yet in the scene."""
        time, pixels = scene.time, Pixels(scene.frame)
        occupied = [track.spot.box if track.spot.is_parked else track.box for track in self.tracks]
        self.background.update(pixels, time, occupied + [sighting.box for sighting in sightings])
        if self.background.is_new:
            self._change_view(scene, sightings)
        self._false_positives.forget_gone(pixels, sightings, time)
        if not sightings and not self.tracks:
            return {}
        detections = FrameDetections(sightings, pixels)
        predictions = {track: track.kalman.predict(time) for track in self.tracks}
        matches, unchanged = self._match(list(predictions.values()), detections, pixels, time)
        for index, track in list(matches.items()):
            sighting, prediction = detections.sightings[index], predictions.pop(track)
            if self._false_positives.is_displaced(track, sighting, pixels, self.camera):
                # If it were kept waiting, a real person who was taken for a false positive would count twice.
                self._end(scene, matches.pop(index), "it never moved or scored well, and another is in its place")
            else:
                track.update(sighting, prediction, time, pixels)
        if rows := list(matches):
            update_appearances([*matches.values()], detections.appearances[rows], detections.visible_shares[rows], time)
        self._start_tracks(scene, detections, matches, pixels)

        assignments = {track: detections.sightings[index] for index, track in matches.items()}
        for track, sighting in assignments.items():
            self._vote_and_confirm(scene, track, [sighting, *detections.duplicates.get(sighting, ())], pixels)
        for track, prediction in predictions.items():
            track.miss()
            track.is_presumed_present = track in unchanged or self._is_hidden(scene, track, matches, pixels)
            if box := self._held_box(scene, track, prediction.box, is_unchanged=track in unchanged):
                assignments[track] = track.held_sighting(_clipped(box, scene.size))
        detected = (track for index, track in matches.items() if not detections.sightings[index].weak)
        parking.update_templates(detected, pixels, time, self.background)
        return assignments

    def end_tracks(self, scene: Scene) -> None:
        """Ends the tracks that are excluded or long missed, and the least established if there are too many."""
        time = self._time = scene.time
        for track in list(self.tracks):
            if track.excluded_since is not None and track.meets(self.camera, scene.size):
                track.excluded_since = None
            if track.excluded_since is not None and time - track.excluded_since >= _EXCLUDED_SECONDS:
                self._end(scene, track, "the reloaded rules exclude it")
            elif track.is_presumed_present and track.is_trusted(time):
                track.last_evidence = time
            elif track.misses and (gone := time - track.last_evidence) > (limit := patience_for(track, self.options)):
                self._end(scene, track, f"no sign of it for {gone:.2f} s, and it had {limit:.2f} s")
        if (excess := len(self.tracks) - MAX_TRACKS) > 0:
            missed = [track for track in self.tracks if track.misses]
            missed.sort(key=lambda track: (track.confirmed, track.spot.seconds, track.last_evidence))
            for track in missed[:excess]:
                self.tracks.remove(track)
                scene.remark(RULE, f"track {track.id} ends: there is room for {MAX_TRACKS} tracks")

    def _end(self, scene: Scene, track: TrackState, reason: str) -> None:
        self.tracks.remove(track)
        if track.confirmed:
            scene.remark(RULE, f"track {track.id} ends: {reason}")

    def _change_view(self, scene: Scene, sightings: list[Sighting]) -> None:
        """It may be only a lamp or a damaged frame, so a track that is parked or is where it should be goes on."""
        scene.new_view = True
        for track in list(self.tracks):
            box = track.kalman.predict(scene.time).box
            if not track.spot.has_parked and all(iou(box, sighting.box) < _UNMOVED_IOU for sighting in sightings):
                self._end(scene, track, "the whole view changed")

    def _match(
        self, predictions: list[Prediction], detections: FrameDetections, pixels: Pixels, time: float
    ) -> tuple[_Matches, set[TrackState]]:
        """Also returns the tracks that have no box, but whose spots are unchanged."""
        matches, missed, unchanged = _Matches(), [], set()
        for track, index in zip(self.tracks, match(self.tracks, predictions, detections, time), strict=True):
            if index >= 0 and _may_continue(track, detections.sightings[index], pixels):
                matches[index] = track
            else:
                missed.append(track)
        for track in missed:
            if self._may_be_presumed(track, time) and track.spot.check_unchanged(pixels):
                if (in_spot := parking.box_in_spot(track, detections)) is None:
                    unchanged.add(track)
                elif in_spot not in matches or parking.has_priority(track, matches[in_spot]):
                    matches[in_spot] = track
        return matches, unchanged

    def _may_be_presumed(self, track: TrackState, time: float) -> bool:
        return track.confirmed and track.spot.has_parked and self.options.parked_patience > 0 and track.is_trusted(time)

    def _start_tracks(self, scene: Scene, detections: FrameDetections, matches: _Matches, pixels: Pixels) -> None:
        """A weak box starts nothing, and nor does one that is nested with a tracked box, such as a person's torso."""
        for index, sighting in enumerate(detections.sightings):
            if sighting.weak or index in matches:
                continue
            if tracked := [other for other in detections.nested_with(index) if other in matches]:
                duplicates = detections.duplicates.setdefault(detections.sightings[tracked[0]], [])
                duplicates += [sighting, *detections.duplicates.get(sighting, ())]
            else:
                appearance = detections.appearances[index]
                track = matches[index] = TrackState(scene.new_track_id(), sighting, appearance, scene.time, scene.size)
                track.was_seen_entering = self.background.shows_through(sighting.box, pixels) is False
                self.tracks.append(track)

    def _vote_and_confirm(self, scene: Scene, track: TrackState, sightings: list[Sighting], pixels: Pixels) -> None:
        track.vote(sightings, self.camera)
        if not track.confirmed and can_be_confirmed(track, scene.time, self.options):
            track.is_false_positive = self._false_positives.was_announced_before(track, pixels, scene.time)
            track.confirmed = not track.is_false_positive
        for duplicate in sightings[1:]:
            if not duplicate.weak:
                overlap = iou(duplicate.box, track.box)
                scene.remark(RULE, f"it is a second box on track {track.id}, with an IoU of {overlap:.2f}", duplicate)

    def _held_box(self, scene: Scene, track: TrackState, predicted: Box, *, is_unchanged: bool) -> Box | None:
        """Updates a missed track's motion, and returns where it is if that is sure enough to publish."""
        if track.is_presumed_present or track.spot.is_parked:
            track.kalman.stop(scene.time, track.spot.box)
            return track.spot.box if is_unchanged and track.is_credible else None
        track.is_leaving = shared_area(predicted, (0, 0, *scene.size)) < _MIN_SHARE_IN_FRAME * area(predicted)
        # The filter's time includes gaps in the stream, after which a prediction is too vague.
        unseen = scene.time - min(track.last_strong, track.kalman.time)
        is_fresh = unseen < min(_COASTING_SECONDS, self.options.patience)
        return predicted if track.confirmed and is_fresh and track.has_moved and not track.is_leaving else None

    def _is_hidden(self, scene: Scene, track: TrackState, matches: _Matches, pixels: Pixels) -> bool:
        """Whether a missed track's spot has changed because of darkness or another object, and not because it left."""
        spot = track.spot
        if not spot.is_vacated and spot.template and spot.template.is_empty(pixels, self.background):
            spot.is_vacated = True
            scene.remark(RULE, f"the place of track {track.id} looks as it did before it came")
        if spot.is_vacated or not self._may_be_presumed(track, scene.time):
            return False
        return (self.background.is_blank and spot.is_parked) or parking.is_covered(track, matches.values())


def _may_continue(track: TrackState, sighting: Sighting, pixels: Pixels) -> bool:
    if sighting.weak and not (track.is_credible or track.is_movement(sighting.box, pixels)):
        return False
    return not parking.is_passer_by(track, sighting.box, pixels)


def _clipped(box: Box, size: Size) -> Box:
    return max(box[0], 0.0), max(box[1], 0.0), min(box[2], float(size[0])), min(box[3], float(size[1]))
