"""One frame on its way through a camera's stages."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sightd.core.records import Box, Detection, Frame, Rectangle, Size, Track
from sightd.imaging.network_input import WindowGrid
from sightd.imaging.pixel_kernels import NumpyPixelKernels, PixelKernels
from sightd.plugins.pipeline.recorder import EventRecorder
from sightd.plugins.pipeline.windows import Windows

if TYPE_CHECKING:
    from sightd.plugins.stages.motion.background import BackgroundModel


@dataclass(eq=False)
class Sighting:
    """A box in this frame. One that is still `weak` after the last stage is rejected."""

    label: str
    class_id: int
    score: float
    box: Box
    weak: bool = False
    """Its score is under its label's threshold."""
    held: bool = False
    """The detector missed it or scored it low, but the tracker reports it. `score` is the track's."""
    track: Track | None = None
    zones: list[str] = field(default_factory=list)
    kept: bool = False
    """The detector ran, but not on this place. The box is from an earlier frame, and so is no new evidence."""


@dataclass(frozen=True)
class DebugNote:
    """A decision and its numbers, for `sightd replay --explain`."""

    rule: str
    reason: str
    sighting: Sighting | None = None


@dataclass(eq=False)
class Scene:
    frame: Frame
    """Valid only until the last stage returns."""
    time: float
    """Seconds on a clock that never steps back."""
    events: EventRecorder
    new_track_id: Callable[[], int]
    network_size: Size | None = None
    """The detector's input. None if the model is a classifier, which cannot place what it finds."""
    detect: Callable[[Rectangle], list[Sighting] | None] = lambda _: None
    """Runs the detector on a part of the frame. Returns None if the engine has no time for it."""
    look_closer: Callable[[Rectangle], list[Detection] | None] | None = None
    """Runs the camera's `closer_look` model on a part of the frame, if it has one. Returns None if it is too late."""
    load_kernels: Callable[[], PixelKernels] = NumpyPixelKernels
    may_be_last: bool = False
    """The source sends pictures only when it has some, so a stage cannot wait for the next."""
    must_look: bool = False
    """A stage set `look_again` at the frame before, so this one is not to be skipped."""
    last_boxes: list[Box] = field(default_factory=list)
    """Those that passed every stage at the frame before, or were rejected once they had a track."""
    look_again: bool = False
    look_at: list[Box] = field(default_factory=list)
    """Places that the detector is to see if it runs on the next frame. With none, `look_again` means all of it."""
    must_see: list[Box] = field(default_factory=list)
    """The places that stages asked for."""
    last_found: list[Detection] = field(default_factory=list)
    """The detector's boxes at the frame before, as they were before any stage."""
    grid: WindowGrid | None = None
    """None if the detector takes whole frames only."""
    windows: Windows | None = None
    """The parts of the frame that the detector runs on, if not all of it."""
    skipped: bool = False
    """The detector does not run, and `sightings` holds what it found when it last did."""
    motion: list[Box] = field(default_factory=list)
    background: "BackgroundModel | None" = None
    """Set by `motion`."""
    new_view: bool = False
    """The whole view has changed since the last look, so a step between the two is not a movement. Set by `track`."""
    sightings: list[Sighting] = field(default_factory=list)
    tracks: list[Track] = field(default_factory=list)
    """Every live track, hidden and unconfirmed ones too. The events of one that is left out end."""
    rejected: list[DebugNote] = field(default_factory=list)
    remarks: list[DebugNote] = field(default_factory=list)

    @property
    def size(self) -> Size:
        return self.frame.format.upright_size

    def reject(self, sighting: Sighting, rule: str, reason: str) -> None:
        """Takes it out of `sightings`. It is safe to call in a loop over that list."""
        self.sightings = [other for other in self.sightings if other is not sighting]
        self.rejected.append(DebugNote(rule, reason, sighting))

    def remark(self, rule: str, reason: str, sighting: Sighting | None = None) -> None:
        self.remarks.append(DebugNote(rule, reason, sighting))
