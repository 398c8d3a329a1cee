"""Reads a configuration, handing the loader what is installed here."""

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from sightd.backends.registry import backend_names
from sightd.config.changes.file import find_changes_file, is_closed_to_this_user, read_changes
from sightd.config.changes.fitting import load_what_fits
from sightd.config.changes.merge import Merge
from sightd.config.changes.records import Change
from sightd.config.schema import Camera, CameraSettings, Config, Plugin, RecordSource
from sightd.config.tree import read_tree
from sightd.core.errors import ConfigError, DeviceError, DownloadError, LoadError, SightdError, SourceError
from sightd.daemon.inference.closer_look import CropCard, best_other_card, crop_card
from sightd.models.cards.card import ModelCard, ModelFiles
from sightd.models.cards.resolve import resolve_card
from sightd.plugins.protocols import Output, Stage
from sightd.plugins.registry import OUTPUTS, RUNTIMES, SOURCES, STAGES
from sightd.plugins.sources.address import blame_source, find_source, inherited_options

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ResolvedConfig:
    config: Config
    card: ModelCard
    """The top-level model, which no camera need use."""
    named_cards: Mapping[str, ModelCard] = field(default_factory=dict)
    """By what the configuration calls them."""

    @property
    def cards(self) -> tuple[ModelCard, ...]:
        """Each model that is used, once. The top-level one comes first."""
        cards = [self.card] if self.config.serves_detector else []
        for card in sorted(map(self.card_of, self.config.cameras), key=lambda card: card != self.card):
            if card not in cards:
                cards.append(card)
        return tuple(cards)

    @cached_property
    def closer_cards(self) -> Mapping[str, ModelCard]:
        """The models for the closer look, by camera. They are chosen once, since a download may change the choice."""
        named = self.config.engine.closer_model
        cameras = (camera for camera in self.config.cameras if camera.rules.has_closer_look)
        own = {camera.name: card for camera in cameras if (card := self.card_of(camera)).head != "classifier"}
        chosen = {camera: self.named_cards[named] if named else best_other_card(card) for camera, card in own.items()}
        return {camera: card if card in self.cards else crop_card(card) for camera, card in chosen.items()}

    @property
    def engine_cards(self) -> tuple[ModelCard, ...]:
        """`cards`, and then those that only the closer look uses."""
        cards = list(self.cards)
        cards.extend(card for card in self.closer_cards.values() if card not in cards)
        return tuple(cards)

    @property
    def devices(self) -> set[str]:
        """The device nodes that the models' runtimes declare."""
        return {path for card in self.engine_cards if card.runtime for path in RUNTIMES.load(card.runtime.name).devices}

    def card_of(self, camera: Camera) -> ModelCard:
        return self.card if camera.settings.model is None else self.named_cards[camera.settings.model]

    @contextlib.contextmanager
    def blame_model(self, card: ModelCard) -> Iterator[None]:
        """A model that cannot load is bad configuration, unless trying again might fetch it or find the GPU well."""
        try:
            yield
        except SightdError as error:
            if isinstance(error, DownloadError | DeviceError) or not self.config.places:
                raise
            places = dict(self.config.places)
            if isinstance(card, CropCard):
                place = places.get("closer_look", places["model"])
                raise ConfigError(f'{place}: {card.name}, the model of "closer_look", does not load: {error}') from None
            if card != self.card:
                places["model"] = next(
                    camera for camera in self.config.cameras if self.card_of(camera) == card
                ).model_place
            setting = error.setting if isinstance(error, LoadError) else "model"
            raise ConfigError(f"{places.get(setting, places['model'])}: {error}") from None


def resolve_config(path: Path, *, needs_files: bool = True, stand_in: Camera | None = None) -> ResolvedConfig:
    """Without `needs_files`, a missing video or folder is left for its camera to report, like a missing device.

    A `stand_in` is to be read in place of every camera's source, and so decides which stages suit them.
    """
    installed, tree, changes, problem = _Installed(needs_files, stand_in), read_tree(path), [], None
    if is_closed_to_this_user(path):
        log.warning("the service's marks and what was set on its page are left out; run this with sudo to include them")
    try:
        changes = read_changes(find_changes_file(path))
    except SightdError as error:
        log.error("sightd goes on without what was set on the page: %s", problem := str(error))
    config = load_what_fits(Merge(path, tree, changes), installed.load)
    assert config.merge is not None
    config.merge.problem = problem
    for change, reason in config.merge.set_aside.items():
        log.warning("the page's change to %s is set aside: %s", change, reason)
    return ResolvedConfig(config, installed.cards[config.engine.model], installed.cards)


def with_changes(running: ResolvedConfig, merge: Merge, changes: Sequence[Change]) -> ResolvedConfig:
    """The same YAML and models under other changes. Only those that `merge` has set aside may be invalid."""
    installed = _Installed(needs_files=False)
    installed.cards.update(running.named_cards)
    needed = [change for change in changes if change not in merge.set_aside]
    config = installed.load(Merge(merge.path, merge.tree, needed))
    if len(needed) < len(changes):
        config = load_what_fits(Merge(merge.path, merge.tree, changes), installed.load)
    return replace(running, config=config)


def camera_for(source: str, **options: object) -> Camera:
    """A camera with default settings and no stages, for a source named on the command line."""
    installed = _Installed()
    name, address, options_type = installed.find_source(source, Path.cwd())
    try:
        plugin = Plugin(name, options_type(**options))
    except TypeError:
        raise SourceError(f'the source "{name}" needs options, which only a configuration can give') from None
    installed.check_source(plugin, address)
    return Camera("camera", CameraSettings(source), plugin, address, source_place="")


def _without_links(card: ModelCard) -> ModelCard:
    return replace(card, files=card.files and ModelFiles(*(Path(os.path.realpath(path)) for path in card.files)))


class _Installed:
    def __init__(self, needs_files: bool = True, stand_in: Camera | None = None) -> None:
        self._needs_files, self._stand_in = needs_files, stand_in
        self.cards: dict[str, ModelCard] = {}

    def load(self, merge: Merge) -> Config:
        # The supervisor needs pydantic only once it reloads.
        from sightd.config.loader import load_config

        return load_config(merge, installed=self)

    def backends(self) -> Sequence[str]:
        return backend_names()

    def model_labels(self, model: str, folder: Path) -> Sequence[str]:
        if model not in self.cards:
            card = resolve_card(model, folder)
            # Two paths to one model must not load it twice.
            same = (known for known in self.cards.values() if _without_links(known) == _without_links(card))
            self.cards[model] = next(same, card)
        return self.cards[model].labels

    def find_source(self, address: str, folder: Path) -> tuple[str, str, type]:
        name, address = find_source(address, folder, must_exist=self._needs_files)
        return name, address, SOURCES.load(name).Options

    def all_source_options(self) -> Sequence[type]:
        types = []
        for name in SOURCES.names():
            with contextlib.suppress(SightdError):
                types.append(SOURCES.load(name).Options)
        return types

    def check_source(self, source: Plugin, address: str) -> None:
        if source.name == "folder" and not self._needs_files:
            return
        with blame_source(source.name):
            SOURCES.load(source.name)(address, source.options)

    def find_record_source(self, address: str, folder: Path, analysed: Plugin, analysed_address: str) -> RecordSource:
        name, address, options_type = self.find_source(address, folder)
        if not hasattr(SOURCES.load(name), "set_packet_sink"):
            raise SourceError("expected a network stream or a video file")
        plugin = Plugin(name, inherited_options(options_type, address, analysed.options, analysed_address))
        self.check_source(plugin, address)
        return RecordSource(plugin, address)

    def gives_stills(self, source: str) -> bool:
        return SOURCES.load(self._stand_in.source.name if self._stand_in else source).pace == "stills"

    def stage(self, name: str) -> type[Stage]:
        return STAGES.load(name)

    def output(self, name: str) -> type[Output]:
        return OUTPUTS.load(name)
