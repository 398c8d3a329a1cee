"""Makes one event for each confirmed track, from its first sighting to its last."""

from dataclasses import dataclass

from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Scene


@dataclass(frozen=True)
class VisitsOptions:
    """The tracker's settings decide when a visit starts and ends."""


class VisitsStage:
    Options = VisitsOptions
    needs = ("track",)

    def __init__(self, options: VisitsOptions, camera: CameraRules) -> None:
        self._started: set[int] = set()

    def reconfigure(self, options: VisitsOptions, camera: CameraRules) -> None:
        """Keeps the visits that have started."""

    def process(self, scene: Scene) -> None:
        # Each starts only once. Otherwise a track that a later stage drops would start and end at every frame.
        started, self._started = self._started, {track.id for track in scene.tracks if track.confirmed}
        for track in scene.tracks:
            if track.confirmed and track.id not in started:
                scene.events.start("visit", track, since=track.first_seen)
