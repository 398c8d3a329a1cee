"""Settles a track's label from the labels of its boxes."""

from collections.abc import Callable, Sequence

from sightd.core.labels import group_of
from sightd.plugins.pipeline.scene import Sighting

_DECAY = 0.98  # Votes fade, so that a first view from afar does not decide the label for ever.
_LEAD_TO_RELABEL = 1.5


class LabelVote:
    def __init__(self, first: Sighting) -> None:
        self.label = first.label
        self.class_ids = {first.label: first.class_id}
        """Of the labels that may win: those that have reached their thresholds."""
        self.second_opinion: dict[str, float] = {}
        """The closer look's scores, which count as much as all the detector's together."""
        self._sums: dict[str, float] = {}
        self._frames = 0.0

    def add(self, sightings: Sequence[Sighting]) -> None:
        self._sums = {label: total * _DECAY for label, total in self._sums.items()}
        self._frames = self._frames * _DECAY + 1
        self.class_ids |= {seen.label: seen.class_id for seen in sightings if not seen.weak}
        for label, score in {seen.label: seen.score for seen in sorted(sightings, key=lambda seen: seen.score)}.items():
            self._sums[label] = self._sums.get(label, 0.0) + score

    def mean_score(self, label: str) -> float:
        return self._sums.get(label, 0.0) / (self._frames or 1)

    def elect(self, is_preferred: Callable[[str], bool], *, is_settled: bool) -> None:
        """A preferred label beats any other. It takes a clear lead to change the group, or a settled label."""

        def standing(label: str) -> tuple[bool, float]:
            is_held = label == self.label if is_settled else group_of(label) == group_of(self.label)
            lead = _LEAD_TO_RELABEL if is_held else 1
            return is_preferred(label), lead * (self.mean_score(label) + self.second_opinion.get(label, 0.0))

        if len(self.class_ids) > 1:
            self.label = max(self.class_ids, key=standing)
