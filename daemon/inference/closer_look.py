"""Chooses the model that looks at a crop round each new track."""

from dataclasses import dataclass, fields

from sightd.core.labels import PERSON, group_of
from sightd.models.cards.card import ModelCard
from sightd.models.cards.resolve import STARTER, resolve_card
from sightd.models.catalogue.cache import local_files
from sightd.models.catalogue.entries import CATALOGUE
from sightd.models.catalogue.ratings import RATINGS

_CROP_SIZE = 256, 256  # The object fills nearly half of a crop, so a larger input shows no more.


@dataclass(frozen=True, kw_only=True)
class CropCard(ModelCard):
    """A model that sees only crops. It runs on the CPU and at its own size, whatever the configuration says."""


def crop_card(card: ModelCard) -> CropCard:
    settings = {field.name: getattr(card, field.name) for field in fields(card)}
    if card.name in (STARTER, *CATALOGUE) and not card.fixed_size:
        settings["size"] = _CROP_SIZE
    return CropCard(**settings)


def best_other_card(card: ModelCard) -> ModelCard:
    """Returns the best other model that is on this machine, or else `card`. Nothing is downloaded for it."""
    # A model without people was trained for something that the others know little of.
    if PERSON in map(group_of, card.labels):
        for name in (rating.model for rating in RATINGS if rating.model != card.name):
            if name == STARTER or local_files(CATALOGUE[name]):
                return crop_card(resolve_card(name))
    return card
