"""The options that both protocols have."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from annotated_types import Ge, Le

from sightd.core.errors import ConfigError, excerpt, suggest
from sightd.plugins.outputs.common.detector.label_map import FRIGATE_LABELS, read_label_map
from sightd.plugins.outputs.common.detector.label_mapper import LabelMapper, key_of


@dataclass(frozen=True, eq=False)
class ServingOptions:
    labelmap: Path | None = None
    rename: dict[str, str] = field(default_factory=dict)
    max_wait: Annotated[float, Ge(0.01), Le(60)] = 2.0

    def __post_init__(self) -> None:
        try:
            known = [label for _, label in self.known_labels]
        except ConfigError as error:
            raise ValueError(f"labelmap: {error}") from None
        keys = set(map(key_of, known))
        for label in self.rename.values():
            if key_of(label) not in keys:
                raise ValueError(f"rename: the caller's label map has no {excerpt(label)}; {suggest(label, known)}")

    def __eq__(self, other: object) -> bool:
        """With what the label map held, so that a reload notices a change to the file."""
        return type(other) is type(self) and vars(other) == vars(self)

    @functools.cached_property
    def label_map(self) -> dict[int, str]:
        return read_label_map(self.labelmap) if self.labelmap else FRIGATE_LABELS

    @property
    def known_labels(self) -> list[tuple[int, str]]:
        return list(self.label_map.items())

    def label_mapper(self, labels: tuple[str, ...]) -> LabelMapper:
        return LabelMapper(self.known_labels, self.rename, labels)
