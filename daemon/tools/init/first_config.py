"""Writes a first configuration: gathers the cameras, tries them, and chooses a model."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sightd.core import limits
from sightd.core.errors import ConfigError, SightdError
from sightd.core.files import write_atomically
from sightd.daemon.configuration import camera_for, resolve_config
from sightd.daemon.tools.init.draft import Draft
from sightd.daemon.tools.init.frigate.converter import FrigateConverter
from sightd.daemon.tools.init.model_choice import ModelChoice, choose_model
from sightd.daemon.tools.init.onvif.cameras import AskLogin, add_onvif_cameras
from sightd.daemon.tools.init.text import config_text
from sightd.daemon.tools.init.trial import try_cameras
from sightd.models.cards.resolve import resolve_card
from sightd.plugins.sources.discovery import find_cameras


@dataclass(frozen=True)
class Request:
    path: Path
    fps: float
    sources: Sequence[str] = ()
    frigate: Path | None = None
    ask_login: AskLogin | None = None
    """Only with this is the network searched."""
    offline: bool = False
    overwrite: bool = False
    clips: bool = False
    alert_url: str | None = field(default=None, repr=False)


def write_first_config(request: Request) -> tuple[Draft, ModelChoice]:
    _check_path(request)
    draft = Draft()
    converter = FrigateConverter(request.frigate, draft) if request.frigate else None
    if converter:
        converter.add_cameras_and_broker()
    if request.clips:
        draft.outputs.setdefault("clips", {}).pop("cameras", None)
    if "clips" in draft.outputs:
        draft.outputs["history"] = {}
    if request.alert_url:
        draft.outputs["notify"] = {"urls": [request.alert_url]}
    _add_cameras(draft, request)
    try_cameras(draft)
    rates = [camera.keys.get("fps", request.fps) for camera in draft.cameras if camera.is_enabled]
    choice = choose_model(sum(rates) or request.fps, offline=request.offline)
    labels = resolve_card(choice.chosen.rating.model).labels
    if converter:
        converter.add_rules(labels)

    with write_atomically(request.path) as file:
        # A URL may hold a password, and an output has one.
        if draft.outputs or any("://" in camera.address for camera in draft.cameras):
            os.fchmod(file.fileno(), 0o600)
        file.write(config_text(draft, choice.chosen, labels, request.fps).encode())
    try:
        resolve_config(request.path, needs_files=False)
    except ConfigError as error:
        draft.notes += [f"mend this before it runs: {line}" for line in str(error).splitlines()]
    return draft, choice


def _check_path(request: Request) -> None:
    path = request.path
    # The error leaves the path out, as it may be a camera's URL with its password.
    if path.suffix.lower() not in (".yaml", ".yml") or ":/" in str(path):
        raise SightdError("the argument is the file to write, and ends in .yaml; a camera goes after --source")
    if request.frigate and os.path.realpath(path) == os.path.realpath(request.frigate):
        raise SightdError(f"{path} is Frigate's own file; name another one to write")
    if os.path.lexists(path) and not request.overwrite:
        raise SightdError(f"{path} exists; name another file, or give --force to replace it")


def _add_cameras(draft: Draft, request: Request) -> None:
    for given in map(camera_for, request.sources):
        draft.add_camera(given.address, f"given ({given.source.name})")
    if not request.sources and not request.frigate:
        for found in find_cameras():
            draft.add_camera(found.address, found.description)
    if request.ask_login:
        add_onvif_cameras(draft, request.ask_login)
    # Python gives the bytes of an argument or an answer that is not UTF-8 as surrogates.
    texts = (str(text) for camera in draft.cameras for text in (camera.address, *camera.keys.values()))
    if any(re.search("[\udc80-\udcff]", text) for text in texts):
        raise SightdError("a source's path or login is not UTF-8, which YAML cannot hold; change it")
    if len(draft.cameras) > limits.MAX_CAMERAS:
        raise SightdError(
            f"{len(draft.cameras)} cameras are more than the limit of {limits.MAX_CAMERAS}; choose with --source"
        )
