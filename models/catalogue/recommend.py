"""Recommends a model for this machine, by timing the starter and scaling by the others' operation counts."""

from dataclasses import dataclass

from sightd.backends.options import compile_options
from sightd.models.cards.resolve import STARTER
from sightd.models.catalogue.cache import local_files
from sightd.models.catalogue.entries import CATALOGUE
from sightd.models.catalogue.ratings import RATINGS, Rating
from sightd.models.tools.bench import time_network
from sightd.models.tools.inspection import open_model

# Decoding, resizing and other programs need the rest of the time.
ENGINE_SHARE = 0.7
_TIMED_FRAMES = 7


@dataclass(frozen=True)
class Estimate:
    rating: Rating
    frame_ms: float
    is_local: bool
    """Whether the model runs without a download."""

    @property
    def fps(self) -> float:
        """The frame rate that the model should sustain, over all cameras."""
        return ENGINE_SHARE * 1000 / self.frame_ms


def time_starter() -> tuple[float, str]:
    """Returns the starter's milliseconds per frame, and the backend that ran it."""
    timing = time_network(open_model(STARTER, None), "auto", compile_options(), _TIMED_FRAMES)
    return timing["median_ms"], timing["backend"]


def estimate_models(starter_ms: float) -> list[Estimate]:
    starter = next(rating for rating in RATINGS if rating.model == STARTER)
    return [
        Estimate(rating, starter_ms * rating.slowness * rating.gigaflop / starter.gigaflop, _is_local(rating.model))
        for rating in RATINGS
    ]


def _is_local(model: str) -> bool:
    return model == STARTER or local_files(CATALOGUE[model]) is not None


def best_model(estimates: list[Estimate], fps: float) -> Estimate:
    """Returns the most accurate model that sustains the rate, or else the fastest."""
    return next(
        (estimate for estimate in estimates if estimate.fps >= fps), max(estimates, key=lambda estimate: estimate.fps)
    )


def choose_model(estimates: list[Estimate], fps: float) -> Estimate:
    """A board may have no network, so a download is chosen only when no local model sustains the rate."""
    return next(
        (estimate for estimate in estimates if estimate.is_local and estimate.fps >= fps), best_model(estimates, fps)
    )
