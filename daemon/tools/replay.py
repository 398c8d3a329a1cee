"""Runs a configuration's files as fast as they go, on their own clock, so that every run gives the same messages."""

import contextlib
import heapq
import itertools
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sightd.config.schema import Camera
from sightd.core.errors import SightdError
from sightd.core.journal import Journal
from sightd.core.messages import Message
from sightd.core.state import find_state_file
from sightd.daemon.cameras.marks import marks_table, read_marks
from sightd.daemon.configuration import camera_for, resolve_config
from sightd.daemon.tools.replay_player import Player, ReplayCounts, load_models
from sightd.daemon.tools.replay_sources import drawing_paths, replayable_cameras, timed_frames


@dataclass
class Replay:
    """No output is opened, so the history and the subscribers of a running daemon hear nothing of it."""

    path: Path
    cameras: Sequence[str] = ()
    source: str | None = None
    explain: bool = False
    draw: Path | None = None
    counts: dict[str, ReplayCounts] = field(default_factory=dict)

    def messages(self) -> Generator[Message, None, None]:
        """Those of all cameras, in the order of their times."""
        stand_in = None if self.source is None else camera_for(self.source)
        # A file that is replaced or left out need not be there.
        resolved = resolve_config(self.path, needs_files=not (stand_in or self.cameras), stand_in=stand_in)
        cameras = with_marks(replayable_cameras(resolved.config.cameras, self.cameras, stand_in), self.path)
        inputs = [Path(camera.address) for camera in (*resolved.config.cameras, *cameras)]
        drawings = drawing_paths(self.draw, cameras, inputs) if self.draw else {}
        models, seq = load_models(resolved, cameras), itertools.count(1)
        with contextlib.ExitStack() as stack:
            plays = []
            for camera in cameras:
                player = Player(camera, models[camera.name], explain=self.explain)
                self.counts[camera.name], play = (
                    player.counts,
                    player.play(timed_frames(camera), drawings.get(camera.name)),
                )
                plays.append(stack.enter_context(contextlib.closing(play)))
            for content in heapq.merge(*plays, key=lambda content: content["time"]):
                yield content | {"seq": next(seq)} if "seq" in content else content


def with_marks(cameras: Sequence[Camera], config: Path) -> list[Camera]:
    """Gives the cameras the marks that a daemon has saved for that configuration."""
    try:
        saved = Journal(find_state_file(config)).read()
    except OSError as cause:
        raise SightdError(f"cannot read the marks in {cause.filename}: {cause.strerror}") from None
    marks = (read_marks(saved.get(marks_table(camera.name), {})) for camera in cameras)
    return [replace(camera, rules=replace(camera.rules, marks=own)) for camera, own in zip(cameras, marks, strict=True)]
