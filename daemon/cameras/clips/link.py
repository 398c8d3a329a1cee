"""The supervisor's end of a camera's recorder."""

import logging
from collections.abc import Collection

from sightd.config.schema import Camera
from sightd.core.clips import Clip
from sightd.core.messages import Message
from sightd.core.throttle import Throttle
from sightd.daemon.cameras.clips.activity import Activity
from sightd.daemon.cameras.clips.messages import ClipProblem, Cue, Still
from sightd.daemon.outputs.manager import OutputManager
from sightd.plugins.pipeline.recorder import FrameChanges

log = logging.getLogger(__name__)


class RecorderLink:
    def __init__(self, camera: str, outputs: OutputManager) -> None:
        self._camera, self._outputs = camera, outputs
        self._activity, self._warnings = Activity(), Throttle(3, every=300)

    def cue_for(
        self, camera: Camera, frame: FrameChanges, events: list[Message], best_for: Collection[str]
    ) -> Cue | None:
        if camera.recording is None:
            return None
        still_side = max(self._outputs.call("still_side"), default=0) if events and camera.record_source else 0
        return self._activity.follow(camera.recording.settings, frame, events, best_for, still_side)

    def publish(self, report: Clip | Still | ClipProblem) -> None:
        match report:
            case Clip():
                self._outputs.call("publish_clip", report)
            case Still(event, picture):
                self._outputs.call("publish_still", event, picture)
            case ClipProblem(text):
                if text and self._warnings.allow():
                    log.error("%s: %s", self._camera, text)
                self._outputs.call("publish_clip_problem", self._camera, text)
