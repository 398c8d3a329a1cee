"""The models that can be named, and where their files are."""

from collections.abc import Iterator
from typing import Any

from sightd.models.card import ModelCard, ModelFiles
from sightd.models.catalogue import CATALOGUE
from sightd.models.ratings import RATINGS
from sightd.models.resolve import STARTER, resolve_card
from sightd.models.store import local_files


def list_all() -> Iterator[dict[str, Any]]:
    starter = resolve_card(STARTER)
    yield _row(starter, sum(path.stat().st_size for path in starter.files or ()), "Apache-2.0", starter.files)
    for entry in CATALOGUE.values():
        yield _row(entry.card, entry.graph.length + entry.weights.length, entry.licence, local_files(entry))


def _row(card: ModelCard, length: int, licence: str, files: ModelFiles | None) -> dict[str, Any]:
    folder = files and str(files.weights.parent)
    rating = next(it for it in RATINGS if it.model == card.name)
    return {
        "name": card.name,
        "size": card.size,
        "bytes": length,
        "licence": licence,
        "folder": folder,
        "gigaflop": rating.gigaflop,
        "person_ap": rating.person_ap,
        "map": rating.mean_ap,
        "measured": rating.measured,
    }
