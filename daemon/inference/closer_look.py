"""Chooses the model that looks at a crop round each new track."""

from dataclasses import dataclass, fields, replace

from sightd.core.labels import PERSON, group_of
from sightd.imaging.network_input import InputSpec
from sightd.models.cards.card import ModelCard
from sightd.models.cards.resolve import STARTER, resolve_card
from sightd.models.catalogue.cache import local_files
from sightd.models.catalogue.entries import CATALOGUE
from sightd.models.catalogue.ratings import RATINGS, rank

_CROP_SIZE = 256, 256  # The object fills nearly half of a crop, so a larger input shows no more.


@dataclass(frozen=True, kw_only=True)
class CropCard(ModelCard):
    """A model that sees only crops. It runs on the CPU and at its own size, whatever the configuration says."""


def crop_card(card: ModelCard) -> CropCard:
    settings = {field.name: getattr(card, field.name) for field in fields(card)}
    if _takes_small_crops(card):
        settings["size"] = _CROP_SIZE
    return CropCard(**settings)


def closer_input(card: ModelCard, spec: InputSpec) -> InputSpec:
    """A model that is loaded for whole frames looks at crops with the same weights, at a size of their own."""
    return replace(spec, size=_CROP_SIZE, fit_step=None) if spec.window_step and _takes_small_crops(card) else spec


def _takes_small_crops(card: ModelCard) -> bool:
    return card.name in (STARTER, *CATALOGUE) and not card.fixed_size


def best_other_card(card: ModelCard) -> ModelCard:
    """Returns the best other model that is on this machine, or else `card`. Nothing is downloaded for it."""
    # A model without people was trained for something that the others know little of.
    if PERSON in map(group_of, card.labels):
        # The unmeasured models are the large ones, whose memory nobody should spend unasked.
        measured = (rating.model for rating in sorted(RATINGS, key=rank) if rating.measured)
        for name in (name for name in measured if name != card.name):
            if name == STARTER or local_files(CATALOGUE[name]):
                return resolve_card(name)
    return card
