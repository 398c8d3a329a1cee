"""Chooses the model for this board, and downloads it."""

from dataclasses import dataclass

from sightd.core.errors import SightdError
from sightd.models.catalogue.cache import pull
from sightd.models.catalogue.entries import CATALOGUE
from sightd.models.catalogue.recommend import Estimate, best_model, estimate_here


@dataclass(frozen=True)
class ModelChoice:
    backend: str
    estimates: list[Estimate]
    chosen: Estimate
    best: Estimate
    """Differs from `chosen` if it was not downloaded."""
    keeps_rate: bool
    download_error: str | None


def choose_model(fps: float, *, offline: bool) -> ModelChoice:
    """`fps` is that of all cameras together. The chosen model's files are here afterwards."""
    estimates, backend = estimate_here(fps)
    best, error = best_model(estimates, fps), None
    chosen = best_model([estimate for estimate in estimates if estimate.is_local], fps)
    if not best.is_local and not offline:
        try:
            pull(CATALOGUE[best.rating.model])
            chosen = best
        except SightdError as cause:
            error = str(cause)
    return ModelChoice(backend, estimates, chosen, best, chosen.fps >= fps, error)
