"""Runs the detector only round what has changed since it last saw each place, and keeps the boxes elsewhere."""

from dataclasses import dataclass

from sightd.core.records import Box
from sightd.core.rules import CameraRules
from sightd.imaging.regions import connected_regions
from sightd.imaging.thumbnail import Shorts
from sightd.plugins.pipeline.scene import Scene
from sightd.plugins.pipeline.windows import Windows
from sightd.plugins.stages.motion.background import NEW_LIGHT, BackgroundModel, without_specks
from sightd.plugins.stages.motion.ground import cells_in

RULE = "windows"
_MAX_COST = 0.8  # Of a whole frame's, which also renews every box.
_MAX_PLACES = 48


@dataclass(frozen=True)
class WindowsOptions:
    pass


class WindowsStage:
    Options = WindowsOptions
    needs = ("motion",)

    def __init__(self, options: WindowsOptions, camera: CameraRules) -> None:
        self._seen: Shorts | None = None
        """Each cell as it was when the detector last looked for objects there."""
        self._changed: list[Box] = []

    def prepare(self, scene: Scene) -> None:
        if scene.grid and scene.background and not scene.skipped:
            scene.remark(RULE, self._plan(scene, scene.background))

    def process(self, scene: Scene) -> None:
        # Only here is it certain what the detector saw.
        if scene.skipped or not scene.background:
            return
        picture = scene.background.picture
        if scene.windows is None or self._seen is None:
            self._seen = picture.copy()
            return
        for box in scene.windows.places:
            rows, columns = cells_in(box, scene.size, picture.shape[1:])
            self._seen[:, rows, columns] = picture[:, rows, columns]

    def _plan(self, scene: Scene, background: BackgroundModel) -> str:
        """Sets `scene.windows` unless the whole frame is better, and says why."""
        assert scene.grid
        if self._seen is None or self._seen.shape != background.picture.shape or (0, 0, *scene.size) in scene.must_see:
            return "a look at the whole frame is due"
        change = background.changes.compare(background.picture, self._seen)
        if change.light > NEW_LIGHT or change.colour_switched:
            return "the light has changed, so the detector sees the whole frame"
        # Neither a mask nor min_area counts here: they say when the detector runs, and not what it finds.
        # While the motion gate lingers, the last change is looked at again.
        if (cells := without_specks(change.cells)) is not None:
            boxes = connected_regions(cells)[0] * (scene.size * 2) / (cells.shape[::-1] * 2)
            self._changed = list(map(tuple, boxes.tolist()))
        places = [*self._changed, *scene.must_see]
        if not 0 < len(places) <= _MAX_PLACES:
            return f"{len(places)} places need a look, so the detector sees the whole frame"
        windows = Windows(scene.grid, places, scene.last_found)
        if windows.cost > _MAX_COST:
            return f"windows would cost {windows.cost:.0%} of the whole frame, so the detector sees all of it"
        scene.windows = windows
        return f"{len(windows.rectangles)} window(s) cost {windows.cost:.0%} of the whole frame"
