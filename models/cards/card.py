"""All that must be known about a model besides its graph."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sightd.core.records import Size
from sightd.imaging.preprocessing import Preprocessing


class ModelFiles(NamedTuple):
    graph: Path
    weights: Path


class RuntimeChoice(NamedTuple):
    name: str
    options: object


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    name: str
    files: ModelFiles | None = None
    """None for a catalogue model, whose files are found or fetched when it loads."""
    runtime: RuntimeChoice | None = None
    """The plugin that loads and runs the file, in place of sightd's own engine."""
    size: Size
    preprocessing: Preprocessing = Preprocessing()  # noqa: RUF009
    labels: tuple[str, ...]
    outputs: tuple[str, ...] | None = None
    head: str = "yolov3"
    head_options: object
    nms_iou: float = 0.45
    fixed_size: bool = False
    """Whether the graph holds constant cell positions, which are right at `size` only."""
    assumed: tuple[str, ...] = field(default=(), compare=False)
    """A description of each setting that was guessed."""
    guessed: frozenset[str] = frozenset()
    """The keys whose values a trial on the built-in photos may change, when the model loads."""
    needs_proof: bool = False
    """Whether the model is refused if that trial proves nothing."""
