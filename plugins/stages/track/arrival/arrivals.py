"""Decides from the evidence whether a track is a new visitor, an earlier one, or no news.

A track is announced unless one of these holds:

1. Its label makes no events.
2. It has only just appeared, and overlaps a visitor, so it may be a second box on them.
3. It looks like a visitor whose track was lost nearby. It then goes on with that visit, under that id.
4. It is at a known place that still looks the same.
5. It did not come: its place looked the same a while ago, and it has not travelled.
6. Neither the closer look nor its travel confirms it.
"""

from dataclasses import dataclass, field

from sightd.core.labels import VEHICLE, group_of, is_among
from sightd.core.overlap import overlap_share
from sightd.core.records import Box, Size
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Scene
from sightd.plugins.stages.filter import BoxLimits
from sightd.plugins.stages.gaps import MAX_GAP_SECONDS
from sightd.plugins.stages.motion.ground import Ground
from sightd.plugins.stages.pixels import Pixels
from sightd.plugins.stages.track.arrival.closer_look import CloserLook, Verdict
from sightd.plugins.stages.track.arrival.places import KnownPlaces, Place
from sightd.plugins.stages.track.arrival.visitor import Visitor
from sightd.plugins.stages.track.tracker import MAX_TRACKS, Assignments, Tracker
from sightd.plugins.stages.track.tracklet import Tracklet, TrackState

RULE = "arrival"
_OVERLAP_SHARE, _OVERLAP_SECONDS = 0.4, 3.0
_SURE_DISTANCE = 0.2  # A track this near to a lost visitor need not be confirmed first.
_LOOKS_PER_FRAME = 3  # The frame's result waits for them.
_TRAVELLED = 2.0  # In its own sizes. No still thing's box strays so far.


@dataclass
class _Candidate:
    since: float
    look: CloserLook = field(default_factory=CloserLook)
    is_pending: bool = True
    """Whether a few more frames may decide it."""


class Arrivals:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._places = tracker, KnownPlaces()
        self.visitors: dict[Tracklet, Visitor] = {}
        self._candidates: dict[Tracklet, _Candidate] = {}
        self._rules: CameraRules | None = None
        self._looks_left, self._clock = 0, 0.0

    def is_pending(self, track: Tracklet) -> bool:
        return track in self._candidates and self._candidates[track].is_pending

    def boxes(self) -> list[Box]:
        return [visitor.box for visitor in self.visitors.values()]

    def apply_rules(self, scene: Scene, pixels: Pixels) -> None:
        """After a reload, weak boxes and unchanged pixels could hold an object for hours that the rules now exclude."""
        before, camera = self._rules, self._tracker.camera
        if camera is before:
            return
        self._rules, self._places.marks = camera, [Place.of_mark(mark, scene.size) for mark in camera.marks]
        for track in dict.fromkeys([*self._tracker.tracks, *self.visitors]):
            # A track's voted label may have rules that its boxes never had to meet.
            is_excluded = before and _meets(track, before, scene.size) and not _meets(track, camera, scene.size)
            if is_excluded or any(mark.holds(track, pixels) for mark in self._places.marks):
                self._end(scene, track, "the reloaded rules exclude it")

    def end_after_pause(self, scene: Scene, pixels: Pixels, clock: float) -> None:
        """A camera that uploads pictures sends none between two visitors, so nothing shows the first one leave."""
        pause, self._clock = clock - self._clock, clock
        if pause > MAX_GAP_SECONDS:
            for track, visitor in list(self.visitors.items()):
                if not (track.spot.is_unchanged(pixels) or visitor.last_place().is_unchanged(pixels)):
                    self._end(scene, track, f"its place has changed during {pause:.0f} s without frames")

    def decide(self, scene: Scene, detected: Assignments, pixels: Pixels, ground: Ground, clock: float) -> None:
        before, self._candidates, self._looks_left = self._candidates, {}, _LOOKS_PER_FRAME
        if not ground.is_dark:
            self._places.forget_changed(pixels, clock)
        # Whatever moves may soon be gone, so it gets its closer look first.
        for track in sorted(self._tracker.tracks, key=lambda track: not track.has_moved):
            if track in detected:
                self._elect_label(track)
            if visitor := self.visitors.get(track):
                # When someone vanishes beside a coat or a shrub, their track may pass to it.
                has_stopped = track.spot.is_parked and track.movement.furthest >= _TRAVELLED
                if has_stopped and track in detected and (place := self._places.holding(track, pixels, visitor.id)):
                    self._end(scene, track, place.reason)
                continue
            if track.state is TrackState.TENTATIVE:
                if track in detected:
                    self._continue_visit(scene, track, pixels, _SURE_DISTANCE)
                continue
            candidate = self._candidates[track] = before.get(track) or _Candidate(track.first_seen)
            if track in detected and (reason := self._consider(scene, track, candidate, pixels, ground, clock)):
                scene.remark(RULE, f"track {track.id} makes no event: {reason}", detected[track][0])

    def end_visits(self, scene: Scene, pixels: Pixels, ground: Ground, clock: float) -> None:
        tracks = self._tracker.tracks
        hidden = [visitor for track, visitor in self.visitors.items() if track not in tracks]
        shown = [track for track in tracks if not track.misses]
        newcomers = [track for track in tracks if track.state is TrackState.TENTATIVE and not track.misses]
        for number, visitor in enumerate(hidden):
            reason = visitor.why_gone(clock, pixels, ground, shown, self._tracker.options)
            if scene.new_view and not visitor.is_still:
                reason = "the whole view changed"
            elif len(hidden) - number > MAX_TRACKS:
                reason = f"there is room for {MAX_TRACKS} hidden visitors"
            elif reason is None or any(visitor.distance_to(track, pixels) < 1 for track in newcomers):
                continue
            self._end(scene, visitor.track, reason)
            # Only what may still be there is remembered, or its place would hide the next visitor.
            place = visitor.last_place()
            if not ground.shows_in(visitor.box, scene.size) and (ground.is_dark or place.is_unchanged(pixels)):
                self._places.add(place)

    def _elect_label(self, track: Tracklet) -> None:
        makes_events, is_visitor = self._tracker.camera.makes_events, track in self.visitors

        def is_preferred(label: str) -> bool:
            # From above, a car scores as a phone and a car by turns. A phone does not drive along.
            return makes_events(label) and (is_visitor or (track.has_moved and group_of(label) == VEHICLE))

        track.vote.elect(is_preferred, is_settled=is_visitor)

    def _consider(
        self,
        scene: Scene,
        track: Tracklet,
        candidate: _Candidate,
        pixels: Pixels,
        ground: Ground,
        clock: float,
    ) -> str | None:
        """Returns why the track is no news, if that is settled."""
        camera, candidate.is_pending = self._tracker.camera, False
        if not camera.makes_events(track.label):
            return f"{track.label} is not among the camera's labels"
        if scene.time - track.first_seen < _OVERLAP_SECONDS and (companion := self._overlapped_visitor(track)):
            candidate.is_pending = True
            return f"it cannot yet be told apart from track {companion.id}"
        if self._continue_visit(scene, track, pixels):
            return None
        has_travelled = track.movement.furthest >= _TRAVELLED
        place = self._places.holding(track, pixels)
        if not (place or has_travelled) and ground.was_there(track.box, scene.size):
            place = self._places.add(Place.of(track, pixels, "it has been there all along"))
        if not place:
            if self._looks_left == 0 and candidate.look.is_due(clock):
                candidate.is_pending = True
                return None
            self._looks_left -= scene.look_closer is not None and candidate.look.is_due(clock)
            verdict = candidate.look.judge(scene, track, self._tracker, clock)
            if verdict is Verdict.REAL:
                self.visitors[track] = Visitor(track, pixels, candidate.since)
                del self._candidates[track]
                return None
            if verdict is Verdict.UNDECIDED:
                candidate.is_pending = True
                return None
            place = self._places.add(Place.of(track, pixels, "a closer look did not confirm it"))
        # Whoever takes this track over has not been here since its start.
        candidate.since = candidate.since if track.has_moved else scene.time
        return place.reason

    def _continue_visit(self, scene: Scene, track: Tracklet, pixels: Pixels, max_distance: float = 1) -> bool:
        distances = {visitor: visitor.distance_to(track, pixels) for visitor in self.visitors.values()}
        visitor = min(distances, key=distances.__getitem__, default=None)
        if visitor is None or distances[visitor] >= max_distance or self._places.holding(track, pixels, visitor.id):
            return False
        scene.remark(RULE, f"track {track.id} goes on as track {visitor.id}, which was lost nearby")
        self._drop(visitor.track)
        visitor.take(track)
        self.visitors[track], track.state = visitor, TrackState.ACTIVE
        self._candidates.pop(track, None)
        return True

    def _overlapped_visitor(self, track: Tracklet) -> Visitor | None:
        """A box round two people, or on a coat, comes and goes beside an announced one. A companion stays."""
        for other, visitor in self.visitors.items():
            may_be_same = not other.misses and not (visitor.is_still and track.has_moved)
            overlap = overlap_share(visitor.box, track.box)
            if may_be_same and overlap >= _OVERLAP_SHARE and group_of(other.label) == group_of(track.label):
                return visitor
        return None

    def _end(self, scene: Scene, track: Tracklet, reason: str) -> None:
        scene.remark(RULE, f"track {self.visitors.get(track, track).id} ends: {reason}")
        self._drop(track)

    def _drop(self, track: Tracklet) -> None:
        self.visitors.pop(track, None)
        if track in self._tracker.tracks:
            self._tracker.tracks.remove(track)


def _meets(track: Tracklet, camera: CameraRules, size: Size) -> bool:
    score = max(track.score, track.vote.mean_score(track.label))
    if not is_among(track.label, camera.labels) or score < camera.threshold_for(track.label) - 1e-7:
        return False
    return BoxLimits(camera.rule_for(track.label)).violation(track.box, size) is None
