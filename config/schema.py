"""The daemon's configuration. docs/configuration.md describes each key."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Annotated, Literal

from annotated_types import Ge, Le, MinLen

from sightd.core import limits
from sightd.core.clips import Recording
from sightd.core.options import Dimensions, Fraction
from sightd.core.preparation import Preparation
from sightd.core.rules import CameraRules

# The workers import this module, and need no YAML parser.
if TYPE_CHECKING:
    from sightd.config.changes.merge import Merge

SWITCHES = {"on": True, "true": True, "yes": True, "off": False, "false": False, "no": False}


@dataclass(frozen=True)
class EngineSettings:
    model: str = "starter"
    closer_look: str = "auto"
    backend: str = "auto"
    threads: Annotated[int, Ge(1), Le(limits.MAX_THREADS)] | None = None
    precision: Literal["auto", "fp32", "fp16"] = "auto"
    size: Dimensions | Literal["fit"] | None = None
    gpu: str | None = None
    gpu_memory: Annotated[int, Ge(1), Le(limits.MAX_GPU_MEGABYTES)] | None = None
    gpu_tuning: Annotated[float, Ge(0), Le(limits.MAX_TUNING_SECONDS)] = 10.0

    def __post_init__(self) -> None:
        if self.gpu is not None and not 1 <= len(self.gpu.strip()) <= limits.MAX_GPU_NAME:
            wanted = f'a device\'s number, up to {limits.MAX_GPU_NAME} characters of its name, "auto" or "none"'
            raise ValueError(f"gpu: expected {wanted}")

    @property
    def has_closer_look(self) -> bool:
        return SWITCHES.get(self.closer_look.lower(), True)

    @property
    def closer_model(self) -> str | None:
        """The model that `closer_look` names, if it names one."""
        return None if self.closer_look.lower() in ("auto", *SWITCHES) else self.closer_look


@dataclass(frozen=True)
class CameraSettings(Preparation):
    source: str = field(repr=False)
    record_source: str | None = field(default=None, repr=False)
    enabled: bool = True
    fps: Annotated[float, Ge(0.0001)] | None = None
    threshold: Fraction = 0.4
    labels: Annotated[tuple[str, ...], MinLen(1)] | None = None
    timeout: Annotated[float, Ge(0.1), Le(3600)] = 5.0
    frozen_after: Annotated[float, Ge(0), Le(86_400)] = 60.0
    model: str | None = None
    priority: Annotated[float, Ge(0.1), Le(100)] = 1.0
    max_age: Annotated[float, Ge(0.01), Le(3600)] | None = None

    @property
    def preparation(self) -> Preparation:
        return Preparation(**{key.name: getattr(self, key.name) for key in fields(Preparation)})


@dataclass(frozen=True)
class Plugin:
    name: str
    options: object


@dataclass(frozen=True)
class RecordSource:
    plugin: Plugin
    address: str


@dataclass(frozen=True)
class Camera:
    name: str
    settings: CameraSettings
    source: Plugin
    address: str
    source_place: str = field(compare=False)
    model_place: str = field(default="", compare=False)
    rules: CameraRules = field(default_factory=CameraRules)
    stages: tuple[Plugin, ...] = ()
    record_source: RecordSource | None = None
    recording: Recording | None = None
    """None if no output wants its clips."""

    @property
    def records_sound(self) -> bool:
        return bool(self.recording and self.recording.settings.sound)


@dataclass(frozen=True)
class Config:
    engine: EngineSettings
    places: Mapping[str, str] = field(compare=False)
    """The file and line of each top-level key, for the errors that show only when the model loads."""
    cameras: tuple[Camera, ...]
    """Those that are enabled."""
    outputs: tuple[Plugin, ...]
    serves_detector: bool = False
    """An output runs the top-level model for other programs."""
    merge: "Merge | None" = field(default=None, compare=False, repr=False)
    """The YAML and the changes from the page that it was made of."""
