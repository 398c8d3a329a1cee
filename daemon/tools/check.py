"""Tries all of a configuration that needs no camera and no download."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sightd.core.errors import SightdError
from sightd.daemon.configuration import ResolvedConfig, resolve_config
from sightd.daemon.inference.loading import load_detector
from sightd.daemon.video_check import check_recordings
from sightd.graph.files import load_graph
from sightd.graph.shapes import with_size
from sightd.models.cards.card import ModelCard
from sightd.models.catalogue import cache
from sightd.models.catalogue.entries import CATALOGUE


def check_config(path: Path) -> dict[str, Any]:
    """A summary. A backend is None when its model has yet to be downloaded."""
    setup = resolve_config(path)
    check_recordings(setup.config.cameras)
    models = [{"model": card.name, "backend": _check_model(setup, card)} for card in setup.cards]
    return {
        **models[0],
        **({"other_models": models[1:]} if models[1:] else {}),
        "cameras": {camera.name: camera.source.name for camera in setup.config.cameras},
        "pipelines": {camera.name: [stage.name for stage in camera.stages] for camera in setup.config.cameras},
        "outputs": [output.name for output in setup.config.outputs],
    }


def _check_model(setup: ResolvedConfig, card: ModelCard) -> str | None:
    engine = setup.config.engine
    try:
        if card.files or cache.local_files(CATALOGUE[card.name]):
            return load_detector(card, replace(engine, gpu_tuning=0)).backend
        if isinstance(engine.size, tuple) and (graph := cache.local_graph(CATALOGUE[card.name])):
            with_size(load_graph(graph, None), engine.size)
    except SightdError as error:
        raise setup.blame_model(error, card) from None
    return None
