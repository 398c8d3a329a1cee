"""Looks again at the parts of a large frame where something small moves, or was lately found."""

from dataclasses import dataclass, replace
from typing import Annotated

from annotated_types import Ge, Le

from sightd.core import limits
from sightd.core.overlap import ious, shares
from sightd.core.records import Box, Rectangle, Size
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Scene, Sighting
from sightd.plugins.stages.gaps import GapDetector
from sightd.plugins.stages.motion.background import ABSORB_SECONDS
from sightd.plugins.stages.second_look.merge import NEAR, RULE, flaw_of, is_cut, is_large, merge
from sightd.plugins.stages.second_look.planner import CropPlanner

_MIN_REDUCTION = 3.05
"""A frame that the network's input shrinks by less gains too little from a crop."""
_SEARCH_SECONDS = 3.0
_MEMORY_SECONDS = 30.0
"""How long a crop that happens to show a lost object is believed without motion."""
_REPEAT_SECONDS = 0.5
"""How long the box of something that moves stays of use."""
_MIN_MOVING, _MIN_MOVING_IF_LARGE = 0.25, 0.6


@dataclass(frozen=True)
class SecondLookOptions:
    crops: Annotated[int, Ge(0), Le(8)] = 2


@dataclass
class _Known:
    """A small object that a crop showed."""

    sighting: Sighting
    since: float
    seen_at: float
    missed: bool = False

    def is_sought(self, time: float) -> bool:
        """A glimpse is not worth a long search."""
        search = min(_SEARCH_SECONDS, _REPEAT_SECONDS + self.seen_at - self.since) if self.missed else _SEARCH_SECONDS
        return time - self.seen_at <= search


class SecondLookStage:
    Options = SecondLookOptions
    needs = ("motion",)
    precedes = ("filter", "track")

    def __init__(self, options: SecondLookOptions, camera: CameraRules) -> None:
        self._most_crops = options.crops
        self._time, self._gaps = 0.0, GapDetector()
        self._planners: dict[Size, CropPlanner] = {}
        self._known: list[_Known] = []
        self._added: list[Sighting] = []
        self._refuted: set[Box] = set()
        self._explaining: list[tuple[float, Box]] = []

    def reconfigure(self, options: SecondLookOptions, camera: CameraRules) -> None:
        """Keeps the small objects, which might never be found again, unless the new rules exclude them."""
        self._most_crops = options.crops
        self._known = [known for known in self._known if not camera.labels or known.sighting.label in camera.labels]
        for known in self._known:
            known.sighting.weak = known.sighting.score < camera.threshold_for(known.sighting.label)

    def process(self, scene: Scene) -> None:
        network = scene.network_size
        if not network or max(scene.size[0] / network[0], scene.size[1] / network[1]) < _MIN_REDUCTION:
            return
        previous, self._time = self._time, scene.time
        if gap := self._gaps.gap_before(scene.time):
            self._known = [
                replace(known, since=known.since + gap, seen_at=known.seen_at + gap) for known in self._known
            ]
        if scene.skipped:
            for known in self._known:
                if known.is_sought(previous):
                    known.seen_at = scene.time
            self._explaining = [(scene.time, box) for time, box in self._explaining if time == previous]
            self._reject_refuted(scene)
            if self._added:
                merge(scene, network, [[replace(it, zones=[]) for it in self._added]])
            return

        if network not in self._planners:
            self._planners = {network: CropPlanner(scene.size, network)}
        planner = self._planners[network]
        self._known = [it for it in self._known if scene.time - it.seen_at <= _MEMORY_SECONDS]
        sought = [it.sighting.box for it in self._known if it.is_sought(scene.time)]
        plan = planner.plan(self._unexplained(scene, network), sought, self._most_crops)
        crops, views, shown = list[Rectangle](), list[list[Sighting]](), list[Box]()
        for crop in plan:
            found = scene.detect(crop)
            if found is None:
                scene.remark(RULE, "the engine has no time for the crop at {},{} to {},{}".format(*crop))
                break
            planner.note_look(crop)
            scene.remark(RULE, "the crop at {},{} to {},{} shows {} box(es)".format(*crop, len(found)))
            crops.append(crop)
            views.append(self._credible(scene, network, crop, found))
            shown += [it.box for it in found]
        self._refute(scene, network, crops, shown)
        self._add(scene, network, crops, views)

    def _refute(self, scene: Scene, network: Size, crops: list[Rectangle], shown: list[Box]) -> None:
        """Small boxes are where the whole frame errs most, and a crop is the better judge of them."""
        boxes = [it.box for it in scene.sightings if not is_large(it.box, scene.size, network)]
        self._refuted = {
            box
            for box, overlap in zip(boxes, ious(boxes, shown).max(axis=1, initial=0), strict=True)
            if overlap <= NEAR and any(not is_cut(box, crop, scene.size) for crop in crops)
        }
        self._reject_refuted(scene)

    def _reject_refuted(self, scene: Scene) -> None:
        for sighting in scene.sightings:
            if sighting.box in self._refuted:
                scene.reject(sighting, RULE, f"it is small, and no box of a crop over it overlaps it by {NEAR:g}")

    def _unexplained(self, scene: Scene, network: Size) -> list[Box]:
        """The motion that no large object accounts for. Where one just was, the background has yet to recover."""
        large = [it for it in scene.sightings if not it.weak and is_large(it.box, scene.size, network)]
        moving = shares([it.box for it in large], scene.motion).sum(axis=1)
        recent = [it for it in self._explaining if scene.time - it[0] <= ABSORB_SECONDS + 0.5]
        stayed = ious([it.box for it in large], [box for _, box in recent]).max(axis=1, initial=0)
        # Someone who came in may now move only a hand. A parked bus or a poster does not explain who walks before it.
        movers = [
            (scene.time, it.box)
            for it, share, overlap in zip(large, moving, stayed, strict=True)
            if share > _MIN_MOVING or (it.label == "person" and overlap > 0.6)
        ]
        self._explaining = (recent + movers)[-limits.MAX_DETECTIONS :]
        explained = shares(scene.motion, [_grown(box) for _, box in self._explaining]).max(axis=1, initial=0)
        return [box for box, share in zip(scene.motion, explained, strict=True) if share < 0.4]

    def _credible(self, scene: Scene, network: Size, crop: Rectangle, found: list[Sighting]) -> list[Sighting]:
        boxes = [it.box for it in found]
        moving = shares(boxes, scene.motion).sum(axis=1)
        echoed = ious(boxes, [it.box for it in scene.sightings]).max(axis=1, initial=0) > NEAR
        credible = []
        for sighting, share, is_echoed, matches in zip(found, moving, echoed, self._matches(found), strict=True):
            flaw = flaw_of(sighting.box, crop, scene.size, network)
            # That the whole frame missed a large object speaks against it, however often a crop has shown it.
            large = is_large(sighting.box, scene.size, network)
            least = _MIN_MOVING_IF_LARGE if large else 0 if matches else _MIN_MOVING
            if not flaw and not is_echoed and share < least:
                flaw = f"only a crop shows it, and {share:.0%} of it moves, which is under {least:.0%}"
            if flaw:
                scene.reject(sighting, RULE, flaw)
            else:
                credible.append(sighting)
        return credible

    def _matches(self, sightings: list[Sighting]) -> list[set[int]]:
        """For each, the indices of the known objects that it may be."""
        boxes, known = [it.box for it in sightings], [it.sighting.box for it in self._known]
        near = ious(boxes, known) > NEAR
        return [
            {index for index in row.nonzero()[0].tolist() if self._known[index].sighting.label == sighting.label}
            for sighting, row in zip(sightings, near, strict=True)
        ]

    def _add(self, scene: Scene, network: Size, crops: list[Rectangle], views: list[list[Sighting]]) -> None:
        fresh = [it for view in views for it in view]
        matches = dict(zip(fresh, self._matches(fresh), strict=True))
        large = [it for it in scene.sightings if not it.weak and is_large(it.box, scene.size, network)]
        met = set[int]().union(*matches.values(), *self._matches(large))
        unmet = [it for index, it in enumerate(self._known) if index not in met]
        sought = [it for it in unmet if it.is_sought(scene.time)]
        for known in sought:
            known.missed |= any(not is_cut(known.sighting.box, crop, scene.size) for crop in crops)
        disturbed = shares([it.sighting.box for it in sought], scene.motion).sum(axis=1) > 0
        repeats = [
            replace(it.sighting, zones=[])
            for it, moves in zip(sought, disturbed, strict=True)
            if not it.missed and (not moves or scene.time - it.seen_at <= _REPEAT_SECONDS)
        ]
        added = merge(scene, network, [*views, repeats]) if fresh or repeats else []
        # Copies, since later stages write to the scene's own.
        self._added = [replace(it) for it in added]
        seen = [
            _Known(replace(it), min((self._known[old].since for old in matches[it]), default=scene.time), scene.time)
            for it in added
            if it in matches and (not it.weak or matches[it])
        ]
        self._known = (seen + unmet)[: limits.MAX_DETECTIONS]
        # The gate must not freeze a picture in which one of them is in doubt.
        scene.look_again |= len(repeats) < len(sought)


def _grown(box: Box) -> Box:
    """With room for a shadow, and for the coarse cells of the motion."""
    x0, y0, x1, y1 = box
    room = 0.15 * max(x1 - x0, y1 - y0)
    return x0 - room, y0 - room, x1 + room, y1 + room
