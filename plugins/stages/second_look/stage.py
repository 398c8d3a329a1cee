"""Runs the detector again on the parts of a large frame where something small moves, or was recently found."""

from dataclasses import dataclass, replace
from typing import Annotated

from annotated_types import Ge, Le

from sightd.core import limits
from sightd.core.labels import PERSON, group_of, is_among
from sightd.core.overlap import ious, shares
from sightd.core.records import Box, Rectangle, Size
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.planner import is_cut
from sightd.plugins.pipeline.scene import Scene, Sighting
from sightd.plugins.stages.gaps import GapDetector
from sightd.plugins.stages.motion.background import ABSORB_SECONDS
from sightd.plugins.stages.second_look.merge import NEAR_IOU, RULE, crop_problem, is_large, merge
from sightd.plugins.stages.second_look.turns import CropTurns

_MIN_REDUCTION = 3.05  # A frame that is shrunk less than this for the network gains too little from a crop.
_SEARCH_SECONDS = 3.0
_MEMORY_SECONDS = 30.0  # For this long, a crop that happens to show a lost object is believed without motion.
_REPEAT_SECONDS = 0.5  # For this long, a moving object that gets no crop keeps its last box.
# Magnified textures give false boxes, so this share of a box that only a crop shows must be moving.
_MIN_MOVING, _MIN_MOVING_IF_LARGE = 0.25, 0.6


@dataclass(frozen=True)
class SecondLookOptions:
    crops: Annotated[int, Ge(0), Le(8)] = 2


@dataclass
class _SmallObject:
    sighting: Sighting
    since: float
    seen_at: float
    missed: bool = False

    def is_sought(self, time: float) -> bool:
        """An object that was only seen briefly is not worth a long search."""
        search = min(_SEARCH_SECONDS, _REPEAT_SECONDS + self.seen_at - self.since) if self.missed else _SEARCH_SECONDS
        return time - self.seen_at <= search


class SecondLookStage:
    Options = SecondLookOptions
    needs = ("motion",)
    precedes = ("filter", "track")

    def __init__(self, options: SecondLookOptions, camera: CameraRules) -> None:
        self._max_crops, self._time, self._gaps = options.crops, 0.0, GapDetector()
        self._turns: dict[Size, CropTurns] = {}
        self._known: list[_SmallObject] = []
        self._added: list[Sighting] = []
        self._refuted: set[Box] = set()
        self._large_movers: list[tuple[float, Box]] = []

    def reconfigure(self, options: SecondLookOptions, camera: CameraRules) -> None:
        """Keeps the small objects, since one that stands still would never be found again."""
        self._max_crops = options.crops
        self._known = [known for known in self._known if is_among(known.sighting.label, camera.labels)]
        for known in self._known:
            known.sighting.weak = known.sighting.score < camera.threshold_for(known.sighting.label)

    def process(self, scene: Scene) -> None:
        network = scene.network_size
        if not network or max(scene.size[0] / network[0], scene.size[1] / network[1]) < _MIN_REDUCTION:
            return
        if gap := self._gaps.gap_before(scene.time):
            for known in self._known:
                known.since, known.seen_at = known.since + gap, known.seen_at + gap
        if scene.skipped:
            self._repeat(scene)
        else:
            self._detect_in_crops(scene, network)
        self._time = scene.time

    def _repeat(self, scene: Scene) -> None:
        for known in self._known:
            if known.is_sought(self._time):
                known.seen_at = scene.time
        self._large_movers = [(scene.time, box) for time, box in self._large_movers if time == self._time]
        self._reject_refuted(scene)
        if self._added:
            merge(scene, [[replace(sighting, zones=[]) for sighting in self._added]])

    def _detect_in_crops(self, scene: Scene, network: Size) -> None:
        if network not in self._turns:
            self._turns = {network: CropTurns(scene.size, network)}
        turns = self._turns[network]
        self._known = [known for known in self._known if scene.time - known.seen_at <= _MEMORY_SECONDS]
        sought = [known.sighting.box for known in self._known if known.is_sought(scene.time)]
        crops, results, shown = list[Rectangle](), list[list[Sighting]](), list[Box]()
        for crop in turns.next_crops(self._unexplained_motion(scene), sought, self._max_crops):
            if (found := scene.detect(crop)) is None:
                scene.remark(RULE, "the engine has no time for the crop at {},{} to {},{}".format(*crop))
                break
            turns.mark_done(crop)
            scene.remark(RULE, "the crop at {},{} to {},{} shows {} box(es)".format(*crop, len(found)))
            crops.append(crop)
            results.append(self._credible(scene, crop, found))
            shown += _boxes(found)
        # The whole frame errs most on small boxes, so one is dropped if a crop over it shows nothing there.
        small = [sighting.box for sighting in scene.sightings if not is_large(sighting.box, scene)]
        self._refuted = {
            box
            for box, overlap in zip(small, ious(small, shown).max(axis=1, initial=0), strict=True)
            if overlap <= NEAR_IOU and any(not is_cut(box, crop, scene.size) for crop in crops)
        }
        self._reject_refuted(scene)
        self._add(scene, crops, results)

    def _reject_refuted(self, scene: Scene) -> None:
        for sighting in scene.sightings:
            if sighting.box in self._refuted:
                scene.reject(sighting, RULE, f"it is small, and no box of a crop over it overlaps it by {NEAR_IOU:g}")

    def _unexplained_motion(self, scene: Scene) -> list[Box]:
        """Leaves out the motion of large objects, and where they just were, since the background lags behind."""
        large = _large_sightings(scene)
        moving = shares(_boxes(large), scene.motion).sum(axis=1)
        recent = [(time, box) for time, box in self._large_movers if scene.time - time <= ABSORB_SECONDS + 0.5]
        stayed = ious(_boxes(large), [box for _, box in recent]).max(axis=1, initial=0)
        # Someone who came in may move only a hand. A parked bus or a poster does not explain who walks in front of it.
        movers = [
            (scene.time, sighting.box)
            for sighting, share, overlap in zip(large, moving, stayed, strict=True)
            if share > _MIN_MOVING or (group_of(sighting.label) == PERSON and overlap > 0.6)
        ]
        self._large_movers = (recent + movers)[-limits.MAX_DETECTIONS :]
        explained = shares(scene.motion, [_padded(box) for _, box in self._large_movers]).max(axis=1, initial=0)
        return [box for box, share in zip(scene.motion, explained, strict=True) if share < 0.4]

    def _credible(self, scene: Scene, crop: Rectangle, found: list[Sighting]) -> list[Sighting]:
        moving = shares(_boxes(found), scene.motion).sum(axis=1)
        overlaps = ious(_boxes(found), _boxes(scene.sightings)).max(axis=1, initial=0)
        credible = []
        for sighting, share, overlap, matches in zip(found, moving, overlaps, self._matches(found), strict=True):
            problem = crop_problem(sighting.box, crop, scene)
            # That the whole frame missed a large object speaks against it, however often a crop has shown it.
            min_share = _MIN_MOVING_IF_LARGE if is_large(sighting.box, scene) else 0 if matches else _MIN_MOVING
            if not problem and overlap <= NEAR_IOU and share < min_share:
                problem = f"only a crop shows it, and {share:.0%} of it moves, which is under {min_share:.0%}"
            if problem:
                scene.reject(sighting, RULE, problem)
            else:
                credible.append(sighting)
        return credible

    def _matches(self, sightings: list[Sighting]) -> list[set[int]]:
        """Returns, for each sighting, the indices of the known objects that it may be."""
        near = ious(_boxes(sightings), [known.sighting.box for known in self._known]) > NEAR_IOU
        return [
            {index for index in row.nonzero()[0].tolist() if self._known[index].sighting.label == sighting.label}
            for sighting, row in zip(sightings, near, strict=True)
        ]

    def _add(self, scene: Scene, crops: list[Rectangle], results: list[list[Sighting]]) -> None:
        """Adds what the crops showed, and repeats the boxes of the known objects that got no crop."""
        time, fresh = scene.time, [sighting for result in results for sighting in result]
        matches = dict(zip(fresh, self._matches(fresh), strict=True))
        matched = set[int]().union(*matches.values(), *self._matches(_large_sightings(scene)))
        unmatched = [known for index, known in enumerate(self._known) if index not in matched]
        sought = [known for known in unmatched if known.is_sought(time)]
        moving = shares([known.sighting.box for known in sought], scene.motion).sum(axis=1)
        repeats = []
        for known, share in zip(sought, moving, strict=True):
            known.missed |= any(not is_cut(known.sighting.box, crop, scene.size) for crop in crops)
            if not known.missed and (not share or time - known.seen_at <= _REPEAT_SECONDS):
                repeats.append(replace(known.sighting, zones=[], kept=True))
        added = merge(scene, [*results, repeats]) if fresh or repeats else []
        # These are copies, since later stages write to the scene's sightings.
        self._added = [replace(sighting) for sighting in added]
        seen = [
            _SmallObject(replace(new), min((self._known[old].since for old in matches[new]), default=time), time)
            for new in added
            if new in matches and (not new.weak or matches[new])
        ]
        self._known = (seen + unmatched)[: limits.MAX_DETECTIONS]
        # The motion gate must not skip frames while one of them is in doubt.
        if len(repeats) < len(sought):
            scene.look_again = True
            scene.look_at += [known.sighting.box for known in sought]


def _boxes(sightings: list[Sighting]) -> list[Box]:
    return [sighting.box for sighting in sightings]


def _large_sightings(scene: Scene) -> list[Sighting]:
    return [sighting for sighting in scene.sightings if not sighting.weak and is_large(sighting.box, scene)]


def _padded(box: Box) -> Box:
    """Adds room for a shadow, and for the coarse cells in which motion is measured."""
    x0, y0, x1, y1 = box
    room = 0.15 * max(x1 - x0, y1 - y0)
    return x0 - room, y0 - room, x1 + room, y1 + room
