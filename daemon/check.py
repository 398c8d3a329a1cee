"""Tries all of a configuration that needs no camera and no download."""

from pathlib import Path
from typing import Any

from sightd.core.errors import SightdError
from sightd.daemon.loading import load_detector
from sightd.daemon.setup import read_setup
from sightd.graph.files import load_graph
from sightd.graph.shapes import with_size
from sightd.models import store
from sightd.models.catalogue import CATALOGUE


def check_config(path: Path) -> dict[str, Any]:
    """A summary. Its backend is None when the model has yet to be downloaded."""
    setup = read_setup(path)
    card, engine = setup.card, setup.config.engine
    backend = None
    try:
        if card.files or store.local_files(CATALOGUE[card.name]):
            backend = load_detector(card, engine).backend
        elif isinstance(engine.size, tuple) and (graph := store.local_graph(CATALOGUE[card.name])):
            with_size(load_graph(graph, None), engine.size)
    except SightdError as error:
        raise setup.blame_model(error) from None
    return {
        "model": card.name,
        "backend": backend,
        "cameras": {camera.name: camera.source.name for camera in setup.config.cameras},
        "outputs": [output.name for output in setup.config.outputs],
    }
