"""Reads a configuration, handing the loader what is installed here."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sightd.backends.registry import backend_names
from sightd.config.loader import load_config
from sightd.config.schema import Camera, CameraSettings, Config, Plugin
from sightd.core.errors import ConfigError, DeviceError, DownloadError, LoadError, SightdError, SourceError
from sightd.core.registry import place_fault
from sightd.models.card import ModelCard
from sightd.models.resolve import resolve_card
from sightd.plugins.registry import OUTPUTS, SOURCES, find_source


@dataclass(frozen=True)
class Setup:
    config: Config
    card: ModelCard

    def blame_model(self, error: SightdError) -> SightdError:
        """A model that cannot load is bad configuration, unless trying again might fetch it or find the GPU well."""
        if isinstance(error, DownloadError | DeviceError) or not self.config.places:
            return error
        places, setting = self.config.places, error.setting if isinstance(error, LoadError) else ""
        return ConfigError(f"{places.get(setting, places['model'])}: {error}")


def read_setup(path: Path) -> Setup:
    installed = _Installed()
    return Setup(load_config(path, installed), installed.card)


def camera_for(source: str) -> Camera:
    """A camera with default settings, for a source named on the command line."""
    installed = _Installed()
    name, address, options_type = installed.find_source(source, Path.cwd())
    try:
        plugin = Plugin(name, options_type())
    except TypeError:
        raise SourceError(f'the source "{name}" needs options, which only a configuration can give') from None
    installed.check_source(plugin, address)
    return Camera("camera", CameraSettings(source), plugin, address, source_place="")


@contextlib.contextmanager
def blame_source(name: str) -> Iterator[None]:
    try:
        yield
    except SightdError:
        raise
    except Exception as cause:
        raise SourceError(f'the source "{name}" raised {place_fault(cause)}') from None


class _Installed:
    card: ModelCard

    def backends(self) -> Sequence[str]:
        return backend_names()

    def model_labels(self, model: str, folder: Path) -> Sequence[str]:
        self.card = resolve_card(model, folder)
        return self.card.labels

    def find_source(self, address: str, folder: Path) -> tuple[str, str, type]:
        name, address = find_source(address, folder)
        return name, address, SOURCES.load(name).Options

    def every_sources_options(self) -> Sequence[type]:
        types = []
        for name in SOURCES.names():
            with contextlib.suppress(SightdError):
                types.append(SOURCES.load(name).Options)
        return types

    def check_source(self, source: Plugin, address: str) -> None:
        with blame_source(source.name):
            SOURCES.load(source.name)(address, source.options)

    def output_options(self, name: str) -> type:
        return OUTPUTS.load(name).Options
