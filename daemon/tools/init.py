"""Writes a first configuration for this machine."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from sightd.core import limits
from sightd.core.errors import SightdError, printable
from sightd.core.files import write_atomically
from sightd.daemon.configuration import camera_for
from sightd.models.cards.resolve import STARTER, resolve_card
from sightd.models.catalogue.recommend import Estimate, best_model, choose_model, estimate_models, time_starter
from sightd.plugins.sources.demo import ADDRESS as BUILT_IN
from sightd.plugins.sources.discovery import FoundCamera, find_cameras

_LABELS_SHOWN = 8


@dataclass(frozen=True)
class FirstConfig:
    cameras: list[FoundCamera]
    backend: str
    estimates: list[Estimate]
    chosen: Estimate
    best: Estimate
    """The model that would be chosen if all were downloaded."""
    keeps_rate: bool


def write_first_config(path: Path, sources: Sequence[str], fps: float, *, overwrite: bool) -> FirstConfig:
    """Writes a configuration for `sources`, or else for the cameras found, or else for the demo source."""
    # The error leaves the path out, as it may be a camera's URL with its password.
    if path.suffix.lower() not in (".yaml", ".yml") or ":/" in str(path):
        raise SightdError("the argument is the file to write, and ends in .yaml; a camera goes after --source")
    if os.path.lexists(path) and not overwrite:
        raise SightdError(f"{path} exists; name another file, or give --force to replace it")
    given = [camera_for(source) for source in sources]
    cameras = [FoundCamera(camera.address, f"given ({camera.source.name})") for camera in given] or find_cameras()
    # Python gives the bytes of an argument that is not UTF-8 as surrogates.
    if any(re.search("[\udc80-\udcff]", camera.address) for camera in cameras):
        raise SightdError("a source's path is not UTF-8, which YAML cannot hold; rename the file or its folder")
    if len(cameras) > limits.MAX_CAMERAS:
        raise SightdError(
            f"{len(cameras)} cameras are more than the limit of {limits.MAX_CAMERAS}; choose with --source"
        )

    starter_ms, backend = time_starter()
    estimates, total_fps = estimate_models(starter_ms), fps * max(len(cameras), 1)
    chosen = choose_model(estimates, total_fps)
    with write_atomically(path) as file:
        # A URL may hold a password.
        if any("://" in camera.address for camera in cameras):
            os.fchmod(file.fileno(), 0o600)
        file.write(_config_text(cameras, chosen, fps).encode())
    return FirstConfig(cameras, backend, estimates, chosen, best_model(estimates, total_fps), chosen.fps >= total_fps)


def _config_text(cameras: list[FoundCamera], chosen: Estimate, fps: float) -> str:
    model = chosen.rating.model
    labels = resolve_card(model).labels
    more = f" and {len(labels) - _LABELS_SHOWN} more" if len(labels) > _LABELS_SHOWN else ""
    availability = (
        "Built in" if model == STARTER else "Its files are here" if chosen.is_local else "The first run downloads it"
    )
    lines = [
        '# After a change, try this file with "sightd check".',
        "",
        f"# Finds {', '.join(labels[:_LABELS_SHOWN])}{more}. {availability}.",
        f'# It should keep about {chosen.fps:.3g} frames a second here. "sightd models list" shows the others.',
        f"model: {model}",
        "",
        "cameras:",
    ]
    demo = FoundCamera(BUILT_IN, "no camera was found, so this is the built-in one")
    for number, camera in enumerate(cameras or [demo], 1):
        lines += [
            f"  camera{number}:    # {printable(camera.description, ' ')}",
            f"    source: {_scalar(camera.address)}",
        ]
        if camera is demo:
            lines[-1] += "    # or picamera2:0, /dev/video0, rtsp://user:password@host/path, a video file"
            lines.append("    loop: true    # for the built-in camera and for files only")
        lines += [
            f"    fps: {fps:g}    # at most this many frames a second are analysed",
            "    threshold: 0.4    # raise it for fewer false alarms, lower it to miss less",
            "    # labels: [person]    # report only these",
            "    # zones: {porch: [[0.1, 0.5], [0.6, 0.5], [0.6, 1], [0.1, 1]]}    # in fractions of the frame",
            "    # lines: {gate: [[0.8, 0], [0.8, 1]]}    # crossings are counted",
        ]
    lines += [
        "",
        "outputs:",
        '  socket:    # for "sightd watch" and your own programs',
        '  # history:    # keeps events and counts, for "sightd events"',
        "  # snapshots:    # keeps each event's best picture",
    ]
    return "\n".join(lines) + "\n"


def _scalar(text: str) -> str:
    if re.fullmatch(r"[\w/.-]+(:[\w/.-]+)*", text):
        return text
    return yaml.safe_dump(str(text), default_style='"', allow_unicode=True, width=math.inf).rstrip("\n")
