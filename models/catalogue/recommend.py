"""Recommends a model for this machine, by timing the starter and scaling by the others' operation counts."""

import time
from dataclasses import dataclass

from sightd.backends.options import compile_options
from sightd.models.cards.resolve import STARTER
from sightd.models.catalogue.cache import local_files
from sightd.models.catalogue.entries import CATALOGUE
from sightd.models.catalogue.ratings import RATINGS, Rating, rank
from sightd.models.tools.bench import time_network
from sightd.models.tools.inspection import open_model

# Decoding, resizing and other programs need the rest of the time.
ENGINE_SHARE = 0.7
_TIMED_FRAMES, _ROUNDS, _PAUSE_SECONDS = 7, 4, 0.7
_PERMISSIVE_LICENCES = {"Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "MIT", "YOLO License v2 (public domain)"}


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


def estimate_here(fps: float) -> tuple[list[Estimate], str]:
    """Returns the estimates, and the backend that they hold for.

    Other work can only slow a frame down, so the fastest frame counts. While that rules out the best model, the timing
    is repeated after a pause, in which a burst of other work may end.
    """
    fastest_ms, backend = time_starter()
    for _ in range(_ROUNDS - 1):
        if estimate_models(fastest_ms)[0].fps >= fps:
            break
        time.sleep(_PAUSE_SECONDS)
        fastest_ms, backend = min((fastest_ms, backend), time_starter())
    return estimate_models(fastest_ms), backend


def time_starter() -> tuple[float, str]:
    """Returns the milliseconds of the starter's fastest frame, and the backend that ran it."""
    timing = time_network(open_model(STARTER, None), "auto", compile_options(), _TIMED_FRAMES)
    return timing["min_ms"], timing["backend"]


def estimate_models(starter_ms: float) -> list[Estimate]:
    """The best comes first. A model is left out if it is unmeasured, or if its download needs the user's consent."""
    starter = next(rating for rating in RATINGS if rating.model == STARTER)
    estimates = (
        Estimate(rating, starter_ms * rating.slowness * rating.gigaflop / starter.gigaflop, _is_local(rating.model))
        for rating in sorted(RATINGS, key=rank)
        if rating.measured
    )
    return [estimate for estimate in estimates if estimate.is_local or _is_permissive(estimate.rating.licence)]


def best_model(estimates: list[Estimate], fps: float) -> Estimate:
    """Returns the best model that sustains the rate, or else the fastest."""
    return next(
        (estimate for estimate in estimates if estimate.fps >= fps), max(estimates, key=lambda estimate: estimate.fps)
    )


def _is_local(model: str) -> bool:
    return model == STARTER or local_files(CATALOGUE[model]) is not None


def _is_permissive(licence: str) -> bool:
    return set(licence.split(" AND ")) <= _PERMISSIVE_LICENCES
