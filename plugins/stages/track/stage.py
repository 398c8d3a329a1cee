"""Follows objects from frame to frame, decides which have arrived, and gives each sighting its track."""

import math
from dataclasses import replace

from sightd.core import limits
from sightd.core.overlap import iou
from sightd.core.records import Box, Size, Track
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Scene, Sighting
from sightd.plugins.stages.gaps import GapDetector
from sightd.plugins.stages.motion.background import BackgroundModel, picture_of
from sightd.plugins.stages.pixels import Pixels
from sightd.plugins.stages.track.arrival.arrivals import Arrivals
from sightd.plugins.stages.track.options import TrackOptions
from sightd.plugins.stages.track.tracker import Assignments, Tracker
from sightd.plugins.stages.track.tracklet import Tracklet, TrackState

RULE = "track"
_REPEAT_IOU = 0.3
_COASTING_SECONDS = 0.5
_GOOD_SCORE_MARGIN = 0.3
_RETRIES_AFTER_A_MISS = 2
# Overruling the motion gate costs a token, so that a flickering box cannot keep the detector busy.
_MAX_TOKENS, _TOKENS_PER_FRAME = 12.0, 0.02


class TrackStage:
    Options = TrackOptions

    def __init__(self, options: TrackOptions, camera: CameraRules) -> None:
        self._tracker, self._tokens = Tracker(options, camera), _MAX_TOKENS
        self._arrivals = Arrivals(self._tracker)
        self._gaps, self._gap_seconds = GapDetector(), 0.0
        self._own_background: BackgroundModel | None = None

    @property
    def least_score(self) -> float:
        return self._tracker.options.weak_share * self._tracker.camera.lowest_threshold

    def reconfigure(self, options: TrackOptions, camera: CameraRules) -> None:
        self._tracker.options, self._tracker.camera = options, camera

    def process(self, scene: Scene) -> None:
        self._gap_seconds += self._gaps.gap_before(scene.time)
        tracker, arrivals, clock = self._tracker, self._arrivals, scene.time - self._gap_seconds
        pixels, background = Pixels(scene.frame), self._background(scene)
        arrivals.apply_rules(scene, pixels)
        arrivals.end_after_pause(scene, pixels, clock)
        if scene.skipped:
            detected = _repeat(
                [track for track in tracker.tracks if not track.misses], scene.sightings, scene.time, clock
            )
        else:
            sightings = list(filter(self._is_usable, scene.sightings))
            objects = arrivals.boxes() + [
                sighting.box for sighting in sightings if tracker.camera.makes_events(sighting.label)
            ]
            background.ground.update(background.grey(), scene.time, objects, scene.size)
            scene.new_view = background.ground.is_new
            kept = [sighting for sighting in sightings if sighting.kept]
            kept_boxes = {sighting.box for sighting in kept}
            unseen = [track for track in tracker.tracks if not track.misses and track.box in kept_boxes]
            detected = tracker.update(scene, [seen for seen in sightings if not seen.kept], pixels, clock, unseen)
            arrivals.decide(scene, detected, pixels, background.ground, clock)
            detected |= _repeat(unseen, kept, scene.time, clock)
        tracker.end_tracks(clock)
        arrivals.end_visits(scene, pixels, background.ground, clock)
        self._publish(scene, detected, clock)
        self._request_detection(scene)

    def _background(self, scene: Scene) -> BackgroundModel:
        """A camera without the `motion` stage has its background model here."""
        if scene.background:
            return scene.background
        picture = picture_of(scene.frame)
        if self._own_background is None or self._own_background.picture.shape != picture.shape:
            self._own_background = BackgroundModel(picture, scene.time)
        self._own_background.update(picture, scene.time)
        return self._own_background

    def _is_usable(self, sighting: Sighting) -> bool:
        share, camera = self._tracker.options.weak_share, self._tracker.camera
        return not sighting.weak or sighting.score >= share * camera.threshold_for(sighting.label)

    def _request_detection(self, scene: Scene) -> None:
        self._tokens, tracks = min(self._tokens + _TOKENS_PER_FRAME, _MAX_TOKENS), self._tracker.tracks
        scene.look_at += [track.box for track in tracks if self._needs_a_window(track)]
        # Frames that lead to a confirmation are free, however many the options call for.
        if any(map(_is_being_confirmed, tracks)):
            scene.look_again = True
        elif self._tokens >= 1 and any(_is_in_doubt(track) or self._arrivals.is_pending(track) for track in tracks):
            scene.look_again = True
            # Where something moves, the detector runs anyway.
            self._tokens -= not scene.motion

    def _needs_a_window(self, track: Tracklet) -> bool:
        """Someone small and slow changes too few pixels to be noticed at every frame."""
        is_settled = track.spot.is_parked and not track.misses
        is_followed = self._tracker.camera.makes_events(track.label) and not is_settled
        return is_followed or _is_in_doubt(track) or self._arrivals.is_pending(track)

    def _publish(self, scene: Scene, detected: Assignments, clock: float) -> None:
        room = limits.MAX_DETECTIONS - sum(not sighting.weak for sighting in scene.sightings)
        visitors, scene.tracks = self._arrivals.visitors, []
        for track in dict.fromkeys([*self._tracker.tracks, *visitors]):
            boxes = detected.get(track, [])
            sighting = boxes[0] if boxes else self._presumed(scene, track, clock)
            if sighting and (sighting.weak or sighting.held):
                sighting = sighting if room > 0 and self._is_credible(track) else None
                room -= sighting is not None
            if sighting:
                self._take_score(track, sighting)
                track.last_seen = scene.time
            elif track.last_seen == scene.time:
                # Two frames may have the same time, and later stages tell a hidden track by its `last_seen`.
                track.last_seen = math.nextafter(scene.time, -math.inf)
            scene.tracks.append(record := self._record(track))
            if sighting:
                self._attach(scene, sighting, record, track)
            for duplicate in boxes[1:]:
                if not duplicate.weak:
                    scene.remark(RULE, f"it is a second box on track {record.id}", duplicate)
        scene.tracks.sort(key=lambda track: track.id)

    def _is_credible(self, track: Tracklet) -> bool:
        """A shrub that passes for a person neither moves nor scores well, so its track gets no held boxes."""
        threshold = self._tracker.camera.threshold_for(track.label)
        scored_well = track.best_score >= threshold + _GOOD_SCORE_MARGIN * (1 - threshold)
        return track.has_moved or (scored_well and track.state is not TrackState.TENTATIVE)

    def _presumed(self, scene: Scene, track: Tracklet, clock: float) -> Sighting | None:
        """Returns a box for a missed track, if its place is sure enough to publish."""
        if track.state is TrackState.STATIONARY and track.last_evidence == clock:
            return _held(track, track.spot.box)
        # The filter's time includes gaps in the stream, after which a prediction is too vague.
        unseen = max(clock - track.last_strong, scene.time - track.kalman.time)
        is_fresh = unseen < min(_COASTING_SECONDS, self._tracker.options.patience) and not scene.skipped
        if is_fresh and track.state is TrackState.LOST and track.has_moved and not track.spot.is_parked:
            return _held(track, _clipped(track.kalman.predict(scene.time).box, scene.size))
        return None

    def _take_score(self, track: Tracklet, sighting: Sighting) -> None:
        if not sighting.weak and (
            sighting.label == track.label or sighting.score >= self._tracker.camera.threshold_for(track.label)
        ):
            track.score, track.best_score = sighting.score, max(sighting.score, track.best_score)

    def _record(self, track: Tracklet) -> Track:
        visitor = self._arrivals.visitors.get(track)
        class_id, seen = track.vote.class_ids[track.label], (track.first_seen, track.last_seen)
        record = Track(track.id, track.label, class_id, track.score, track.box, *seen, confirmed=False)
        return (
            replace(record, id=visitor.id, first_seen=visitor.since, confirmed=True, look=visitor.look)
            if visitor
            else record
        )

    def _attach(self, scene: Scene, sighting: Sighting, record: Track, track: Tracklet) -> None:
        sighting.track = record
        if sighting.held:
            scene.sightings.append(sighting)
            why = "this is where it was heading" if track.is_lost else "its place is unchanged"
            scene.remark(RULE, f"the detector missed track {record.id}, but {why}", sighting)
        if track.state is TrackState.TENTATIVE:
            scene.remark(RULE, _why_tentative(track, self._tracker.options), sighting)
        if sighting.weak:
            scene.remark(RULE, f"its score {sighting.score:.3f} is weak, but it continues track {record.id}", sighting)
        if sighting.label != record.label and (record.confirmed or sighting.weak):
            scene.remark(
                RULE, f"the detector says {sighting.label}, but track {record.id} votes {record.label}", sighting
            )
            sighting.label, sighting.class_id = record.label, record.class_id
            sighting.weak |= sighting.score < self._tracker.camera.threshold_for(record.label)
        if sighting.weak:
            sighting.weak, sighting.held, sighting.score = False, True, record.score


def _repeat(tracks: list[Tracklet], sightings: list[Sighting], time: float, clock: float) -> Assignments:
    """Gives tracks that the detector did not look at their earlier boxes."""
    # Of two labels on the very same box, the better one had the track.
    free = {seen.box: seen for seen in sorted(sightings, key=lambda seen: (not seen.weak, seen.score))}
    same = {track: free.pop(track.box, None) for track in tracks}
    for track in same:
        track.stay(time, clock)
    return {track: [seen or _take_nearest(free, track.box) or _held(track, track.box)] for track, seen in same.items()}


def _held(track: Tracklet, box: Box) -> Sighting:
    return Sighting(track.label, track.vote.class_ids[track.label], track.score, box, held=True)


def _is_being_confirmed(track: Tracklet) -> bool:
    return track.state is TrackState.TENTATIVE and track.strong_hits > max(1, track.hits / 2) and track.misses < 2


def _is_in_doubt(track: Tracklet) -> bool:
    return track.state is TrackState.TENTATIVE or (track.is_lost and track.misses <= _RETRIES_AFTER_A_MISS)


def _why_tentative(track: Tracklet, options: TrackOptions) -> str:
    frames = f"{track.hits} of {options.confirm_frames} frames"
    strong = f"{track.strong_hits} of {options.strong_frames} over the threshold"
    seconds = f"{track.last_seen - track.first_seen:.2f} of {options.confirm_after:g} s"
    return f"track {track.id} is not confirmed: {frames}, {strong}, {seconds}"


def _take_nearest(free: dict[Box, Sighting], box: Box) -> Sighting | None:
    """An earlier stage may repeat a box slightly differently on a skipped frame."""
    nearest = max((other for other in free if not free[other].weak), key=lambda other: iou(other, box), default=None)
    return free.pop(nearest) if nearest and iou(nearest, box) >= _REPEAT_IOU else None


def _clipped(box: Box, size: Size) -> Box:
    return max(box[0], 0.0), max(box[1], 0.0), min(box[2], float(size[0])), min(box[3], float(size[1]))
