"""The cost, accuracy and licence of the starter and each catalogue model.

Tests hold these figures to the models, and the table in docs/performance.md to these figures.
"""

import math
from dataclasses import dataclass

from sightd.models.cards.resolve import STARTER


@dataclass(frozen=True)
class Rating:
    """Accuracy is AP@0.5, as `python -m benchmarks.accuracy` prints it, and None where it was not measured."""

    model: str
    gigaflop: float
    licence: str
    person_ap: float | None = None
    vehicle_ap: float | None = None
    animal_ap: float | None = None
    mean_ap: float | None = None
    """None also for a model whose labels are not COCO's."""
    makers_map: float | None = None
    """The maker's mAP@0.5:0.95 on all of COCO, for a model that this project has never downloaded or measured."""
    slowness: float = 1
    """An operation's time relative to the starter's, as measured on AVX2. Thin layers wait for memory."""
    wrong_visits: int | None = None
    """False, repeated and missed visits in the event benchmark, by which `init` ranks. None if not measured."""

    @property
    def measured(self) -> bool:
        return self.person_ap is not None

    @property
    def score(self) -> float:
        return self.person_ap or self.makers_map or 0


_APACHE = "Apache-2.0"
_YOLO = "YOLO License v2 (public domain)"
# The maker's licence, and that of the repository that converted the model.
_CONVERTED = "Apache-2.0 AND BSD-3-Clause"

# The best at finding people comes first.
RATINGS = (
    Rating("yolox-m", 73.8, _APACHE, makers_map=0.469),
    Rating("yolox-s", 26.8, _APACHE, makers_map=0.405),
    Rating("yolox-tiny", 6.45, _APACHE, makers_map=0.328),
    Rating("yolov3", 65.86, _YOLO, makers_map=0.310),
    Rating("yolox-nano", 1.05, _CONVERTED, 0.642, 0.501, 0.631, 0.460, slowness=1.8, wrong_visits=5),
    Rating("nanodet-plus-m-416", 1.524, _CONVERTED, 0.639, 0.541, 0.616, 0.496, slowness=1.3, wrong_visits=2),
    Rating(STARTER, 1.359, _APACHE, 0.618, 0.543, 0.531, wrong_visits=3),
    Rating("yolo-fastest-1.1-xl", 0.72, _YOLO, 0.501, 0.448, 0.539, 0.391, slowness=1.25, wrong_visits=13),
    Rating("yolov3-tiny", 5.56, _YOLO, 0.477, 0.468, 0.584, 0.426, wrong_visits=12),
    Rating("fastestdet", 0.24, "BSD-3-Clause", 0.420, 0.453, 0.416, 0.324, slowness=1.6, wrong_visits=30),
    Rating("yolo-fastest-1.1", 0.25, _YOLO, 0.400, 0.374, 0.420, 0.309, slowness=1.7, wrong_visits=33),
)


def rank(rating: Rating) -> tuple[float, float]:
    """Sorts by wrong visits, and then by accuracy. Models with no count of wrong visits follow those with one."""
    wrong_visits = math.inf if rating.wrong_visits is None else rating.wrong_visits
    return wrong_visits, -((rating.person_ap or 0) + (rating.vehicle_ap or 0))
