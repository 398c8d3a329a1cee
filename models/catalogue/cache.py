"""Finds a catalogue model's files: in the folders of SIGHTD_MODEL_PATH, in the cache, or by download."""

import logging
import os
from pathlib import Path

from sightd.core.errors import ModelError
from sightd.core.files import cache_root, sha256_of, write_atomically
from sightd.graph.files import load_graph
from sightd.models.cards.card import ModelFiles
from sightd.models.catalogue.entries import CatalogueEntry, RemoteFile, is_copy_of

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return cache_root() / "models"


def local_graph(entry: CatalogueEntry) -> Path | None:
    pair = _converted_pair(entry)
    return pair.graph if pair else _find(entry, entry.graph)


def local_files(entry: CatalogueEntry) -> ModelFiles | None:
    """Returns the files if they are on this machine. Nothing is read or downloaded."""
    graph, weights = _find(entry, entry.graph), _find(entry, entry.weights)
    return _converted_pair(entry) or (ModelFiles(graph, weights) if graph and weights else None)


def obtain(entry: CatalogueEntry, *, always_convert: bool = False) -> ModelFiles:
    """Downloads what is missing. Files in the user's own folders are converted only with `always_convert`."""
    folder = cache_folder() / entry.card.name
    sums = folder / "SHA256SUMS"
    if pair := _converted_pair(entry):
        if pair.graph.parent != folder or not sums.exists() or sums.read_bytes() == _checksums(pair):
            return pair
        log.warning("the converted files in %s are damaged (their SHA-256 differs); making them again", folder)
    graph = obtain_file(entry, entry.graph)
    files = ModelFiles(graph, graph if entry.weights is entry.graph else obtain_file(entry, entry.weights))
    if not entry.converted or not (always_convert or pair or files.weights.parent == folder):
        return files

    from sightd.models.tools.convert import convert

    log.info("converting %s to an ncnn pair in %s", entry.card.name, folder)
    pair = convert(files, folder)
    with write_atomically(sums) as file:
        file.write(_checksums(pair))
    if files.weights.parent == folder:
        files.weights.unlink(missing_ok=True)
    return pair


def pull(entry: CatalogueEntry) -> ModelFiles:
    """Makes the model ready to load, or raises an error that says why it is not."""
    files = obtain(entry, always_convert=True)
    load_graph(*files)
    return files


def obtain_file(entry: CatalogueEntry, remote: RemoteFile) -> Path:
    cached = cache_folder() / entry.card.name / remote.name
    found = _find(entry, remote)
    if found and is_copy_of(found, remote):
        return found
    if found and found != cached:
        # A graph's text differs with as little as its line ends, so only different weights get a warning.
        if remote is entry.weights:
            load_graph(found if remote is entry.graph else obtain_file(entry, entry.graph), found)
            log.warning("%s is not the published file (its SHA-256 differs); using it all the same", found)
        return found
    if found:
        log.warning("%s is damaged (its SHA-256 differs); fetching it again", found)

    from sightd.models.catalogue.download import download

    download(remote, cached)
    return cached


def _folders(entry: CatalogueEntry) -> list[Path]:
    own = [Path(os.path.expanduser(part)) for part in os.environ.get("SIGHTD_MODEL_PATH", "").split(":") if part]
    return [folder / entry.card.name for folder in (*own, cache_folder())]


def _find(entry: CatalogueEntry, remote: RemoteFile) -> Path | None:
    return next(filter(os.path.isfile, (folder / remote.name for folder in _folders(entry))), None)


def _converted_pair(entry: CatalogueEntry) -> ModelFiles | None:
    """Takes both files from one folder, because a .bin fits only the layer order of its own .param."""
    name = entry.card.name
    pairs = (ModelFiles(folder / f"{name}.param", folder / f"{name}.bin") for folder in _folders(entry))
    return next((pair for pair in pairs if all(map(os.path.isfile, pair))), None) if entry.converted else None


def _checksums(pair: ModelFiles) -> bytes:
    """Returns the pair's checksums in the format of `sha256sum`."""
    return "".join(f"{sha256_of(path, ModelError)}  {path.name}\n" for path in pair).encode()
