"""The cost and accuracy of the starter and each catalogue model. Tests check the operations and the accuracy."""

from dataclasses import dataclass

from sightd.models.cards.resolve import STARTER


@dataclass(frozen=True)
class Rating:
    """Accuracy is AP@0.5, on the pictures and by the command of docs/performance.md."""

    model: str
    gigaflop: float
    person_ap: float | None
    """None if nothing was measured. `mean_ap` is then the maker's figure, on all of COCO."""
    mean_ap: float | None
    """None for a model whose labels are not COCO's."""
    slowness: float = 1
    """An operation's time relative to the starter's, as measured on AVX2. Thin layers wait for memory."""
    wrong_visits: int | None = None
    """False, repeated and missed visits in the event benchmark, by which `init` ranks. None if not measured."""

    @property
    def measured(self) -> bool:
        return self.person_ap is not None

    @property
    def score(self) -> float:
        return self.person_ap or self.mean_ap or 0

    @property
    def accuracy(self) -> str:
        return f"person AP {self.score:.2f}, measured" if self.measured else f"mAP {self.score:.2f}, the maker's figure"


# The best at finding people comes first. YOLOv3's figure is its maker's mAP, in which YOLOv3-tiny has only 0.33.
RATINGS = (
    Rating("yolov3", 65.86, None, 0.553),
    Rating("yolox-nano", 1.05, 0.642, 0.460, slowness=1.8),
    Rating("nanodet-plus-m-416", 1.524, 0.639, 0.496, slowness=1.3),
    Rating(STARTER, 0.958, 0.543, None),
    Rating("yolo-fastest-1.1-xl", 0.72, 0.500, 0.391, slowness=1.25),
    Rating("yolov3-tiny", 5.56, 0.478, 0.426),
    Rating("fastestdet", 0.24, 0.421, 0.324, slowness=1.6),
    Rating("yolo-fastest-1.1", 0.25, 0.401, 0.309, slowness=1.7),
)
