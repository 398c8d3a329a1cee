"""The models that can be named, and where their files are."""

from collections.abc import Iterator
from typing import Any

from sightd.models.cards.card import ModelCard, ModelFiles
from sightd.models.cards.resolve import STARTER, resolve_card
from sightd.models.catalogue.cache import local_files
from sightd.models.catalogue.entries import CATALOGUE
from sightd.models.catalogue.ratings import RATINGS


def list_all() -> Iterator[dict[str, Any]]:
    starter = resolve_card(STARTER)
    yield _row(starter, sum(path.stat().st_size for path in starter.files or ()), starter.files)
    for entry in CATALOGUE.values():
        yield _row(entry.card, sum(file.length for file in entry.files), local_files(entry))


def _row(card: ModelCard, length: int, files: ModelFiles | None) -> dict[str, Any]:
    folder = files and str(files.weights.parent)
    rating = next(rating for rating in RATINGS if rating.model == card.name)
    return {
        "name": card.name,
        "size": card.size,
        "bytes": length,
        "licence": rating.licence,
        "folder": folder,
        "gigaflop": rating.gigaflop,
        "person_ap": rating.person_ap,
        "vehicle_ap": rating.vehicle_ap,
        "animal_ap": rating.animal_ap,
        "map": rating.mean_ap,
        "makers_map": rating.makers_map,
        "measured": rating.measured,
    }
