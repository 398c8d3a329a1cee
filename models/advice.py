"""Which model suits this machine: the starter is timed, and the others follow from their operation counts."""

from dataclasses import dataclass

from sightd.backends.registry import compile_options
from sightd.models.inspection import open_subject, time_network
from sightd.models.resolve import STARTER

# Decoding, resizing and the rest of the machine need the other part.
ENGINE_SHARE = 0.7
_TIMED_FRAMES = 7


@dataclass(frozen=True)
class Rating:
    model: str
    gigaflop: float
    score: float
    measured: bool = True
    """Measured: AP@0.5 for people, as in docs/performance.md. Otherwise the maker's mAP@0.5 on all of COCO."""

    @property
    def accuracy(self) -> str:
        return f"person AP {self.score:.2f}, measured" if self.measured else f"mAP {self.score:.2f}, the maker's figure"


# Best at finding people first. YOLOv3's figure is of another kind, but its maker gives YOLOv3-tiny only 0.33 in it.
RATINGS = (
    Rating("yolov3", 65.86, 0.553, measured=False),
    Rating(STARTER, 0.958, 0.543),
    Rating("yolo-fastest-1.1-xl", 0.72, 0.500),
    Rating("yolov3-tiny", 5.56, 0.478),
    Rating("yolo-fastest-1.1", 0.25, 0.401),
)


@dataclass(frozen=True)
class Estimate:
    rating: Rating
    frame_ms: float

    @property
    def fps(self) -> float:
        """The rate that it should keep, over all cameras."""
        return ENGINE_SHARE * 1000 / self.frame_ms


def time_starter() -> tuple[float, str]:
    """A frame's milliseconds, and the backend."""
    timing = time_network(open_subject(STARTER, None), "auto", compile_options(), _TIMED_FRAMES)
    return timing["median_ms"], timing["backend"]


def estimate_models(starter_ms: float) -> list[Estimate]:
    starter = next(rating for rating in RATINGS if rating.model == STARTER)
    return [Estimate(rating, starter_ms * rating.gigaflop / starter.gigaflop) for rating in RATINGS]


def choose_model(estimates: list[Estimate], fps: float) -> Estimate:
    """The most accurate one that keeps the rate, or else the fastest."""
    return next((it for it in estimates if it.fps >= fps), max(estimates, key=lambda it: it.fps))
