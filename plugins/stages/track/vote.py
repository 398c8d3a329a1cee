"""A track's label."""

from sightd.plugins.pipeline.scene import Sighting

# Each frame keeps this much of the earlier votes, so that a first view from afar does not decide for ever.
_KEPT = 0.98
_LEAD_TO_CHANGE = 1.5


class Vote:
    def __init__(self, first: Sighting) -> None:
        self.label, self.class_id = first.label, first.class_id
        self._weights = {first.label: 0.0}

    def count(self, sightings: list[Sighting], *, announced: bool) -> None:
        """Once a label is announced, another needs a clear lead to replace it."""
        weights = self._weights
        for label in weights:
            weights[label] *= _KEPT
        for it in sightings:
            weights[it.label] = weights.get(it.label, 0.0) + it.score
        for it in sightings:
            if weights[it.label] > weights[self.label] * (_LEAD_TO_CHANGE if announced else 1):
                self.label, self.class_id = it.label, it.class_id
