"""Replays clips through a camera's settings, and counts the visits that the truth does not allow."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sightd.config.truth import ClipTruth
from sightd.core.errors import SightdError
from sightd.core.labels import group_of, names_for, with_groups
from sightd.core.messages import Message
from sightd.core.records import TimedFrame
from sightd.daemon.configuration import camera_for, resolve_config
from sightd.daemon.tools.replay import with_marks
from sightd.daemon.tools.replay_player import Player, load_models
from sightd.daemon.tools.replay_sources import replayable_cameras, timed_frames

Variation = Callable[[Iterable[TimedFrame]], Iterable[TimedFrame]]


@dataclass(frozen=True)
class ClipScore:
    clip: str
    visits: dict[str, int]
    false: int
    """Visits of a kind that the clip should not give at all."""
    repeated: int
    """Visits beyond the most that it should give."""
    missed: int
    delays: list[float]
    """The seconds from each visitor's first box to their alert."""

    @property
    def wrong(self) -> int:
        return self.false + self.repeated + self.missed


class Scorer:
    def __init__(self, config: Path, clips: Sequence[ClipTruth], camera: str | None = None) -> None:
        stand_in = camera_for(str(clips[0].path))
        resolved = resolve_config(config, needs_files=False, stand_in=stand_in)
        cameras = replayable_cameras(resolved.config.cameras, [camera] if camera else [], stand_in)
        if len(cameras) > 1:
            raise SightdError(f"choose whose settings to use with --camera: {', '.join(each.name for each in cameras)}")
        (self._camera,), self._clips = with_marks(cameras, config), clips
        labels = self._camera.rules.model_labels
        known = {*with_groups(labels), *map(group_of, labels)}
        if unknown := [
            name for clip in clips for name, (least, _) in clip.visits.items() if least and name not in known
        ]:
            raise SightdError(f'the truth expects "{unknown[0]}", which is no label or group of the model')
        self._models = load_models(resolved, cameras)[self._camera.name]

    def scores(self, fps: float | None = None, vary: Variation = lambda frames: frames) -> Iterator[ClipScore]:
        """Without `fps`, the clips play at the camera's."""
        settings = replace(self._camera.settings, fps=fps or self._camera.settings.fps)
        for clip in self._clips:
            given = camera_for(str(clip.path))
            (camera,) = replayable_cameras([replace(self._camera, settings=settings)], [], given)
            player = Player(camera, self._models)
            score = score_visits(clip, player.play(vary(timed_frames(camera))))
            if player.counts.failure:
                raise SightdError(f"{clip.name} cannot be scored: {player.counts.failure}")
            yield score


def score_visits(clip: ClipTruth, messages: Iterable[Message]) -> ClipScore:
    """A visit counts under the label of its alert, or under the narrowest group of it that the truth names."""
    starts = [message for message in messages if message.get("kind") == "visit" and message["phase"] == "start"]

    def name_of(label: str) -> str:
        return next((name for name in reversed(names_for(label)) if name in clip.visits), group_of(label))

    visits, false, repeated, missed = Counter(name_of(start["label"]) for start in starts), 0, 0, 0
    for name in {*visits, *clip.visits}:
        least, most = clip.visits.get(name, (0, 0))
        excess = int(max(0, visits[name] - most))
        false, repeated = false + excess * (not most), repeated + excess * bool(most)
        missed += max(0, least - visits[name])
    delays = [round(start["time"] - start["since"], 3) for start in starts]
    return ClipScore(clip.name, dict(visits), false, repeated, missed, delays)
