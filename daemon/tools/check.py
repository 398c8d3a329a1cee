"""Checks a configuration as far as possible without a camera or a download."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Any

from sightd.config.changes.file import find_changes_file
from sightd.config.changes.report import changed_settings, export_yaml, origin_of, settings_of
from sightd.config.schema import Config
from sightd.core.errors import ConfigError, SightdError
from sightd.daemon.configuration import ResolvedConfig, resolve_config
from sightd.daemon.inference.loading import load_detector
from sightd.daemon.video_check import check_recordings
from sightd.graph.files import load_graph
from sightd.graph.shapes import with_size
from sightd.models.cards.card import ModelCard
from sightd.models.catalogue import cache
from sightd.models.catalogue.entries import CATALOGUE


def check_config(path: Path) -> dict[str, Any]:
    """Returns a summary. A backend is None when its model has yet to be downloaded."""
    resolved = resolve_config(path)
    check_recordings(resolved.config.cameras)
    _check_outputs(resolved)
    models = [{"model": card.name, "backend": _check_model(resolved, card)} for card in resolved.cards]
    if resolved.config.engine.closer_model:
        for card in resolved.engine_cards[len(resolved.cards) :]:
            _check_model(resolved, card)
    return {
        **models[0],
        **({"other_models": models[1:]} if models[1:] else {}),
        "cameras": {camera.name: camera.source.name for camera in resolved.config.cameras},
        "pipelines": {camera.name: [stage.name for stage in camera.stages] for camera in resolved.config.cameras},
        "outputs": [output.name for output in resolved.config.outputs],
        **_origins(resolved.config),
    }


def _check_outputs(resolved: ResolvedConfig) -> None:
    for output in resolved.config.outputs:
        if hasattr(output.options, "try_out"):
            try:
                asyncio.run(output.options.try_out())
            except SightdError as error:
                raise ConfigError(f"{resolved.config.places['outputs']}: {error}") from None


def export_changes(path: Path) -> str:
    return export_yaml(resolve_config(path, needs_files=False).config)


def _origins(config: Config) -> dict[str, Any]:
    """Where each setting comes from, for the cameras that were changed on the page."""
    if (merge := config.merge) is None or not merge.applied:
        return {}
    origins = {
        camera.name: {
            ".".join(setting): origin_of(merge, camera.name, setting)
            for setting in (*settings_of(camera, merge), *changed)
        }
        for camera in config.cameras
        if (changed := changed_settings(merge, camera.name))
    }
    return {"changes_file": str(find_changes_file(merge.path)), "origins": origins}


def _check_model(resolved: ResolvedConfig, card: ModelCard) -> str | None:
    engine = resolved.config.engine
    with resolved.blame_model(card):
        if card.files or cache.local_files(CATALOGUE[card.name]):
            return load_detector(card, replace(engine, gpu_tuning=0)).backend
        if isinstance(engine.size, tuple) and (graph := cache.local_graph(CATALOGUE[card.name])):
            with_size(load_graph(graph, None), engine.size)
    return None
