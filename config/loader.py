"""Validates a configuration against the plugins and the labels that it is handed."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Protocol

from sightd.config.document import Document
from sightd.config.schema import Camera, CameraSettings, Config, EngineSettings, Plugin
from sightd.config.tree import Entry
from sightd.core import limits
from sightd.core.errors import excerpt, suggest

# An outside source may have had an option of such a name before cameras had the key. It keeps it.
_KEYS_THAT_YIELD = {"frozen_after", "model", "priority", "max_age"}


class Installed(Protocol):
    """What exists on this machine. Each method raises `SightdError` for what does not."""

    def backends(self) -> Sequence[str]: ...

    def model_labels(self, model: str, folder: Path) -> Sequence[str]: ...

    def find_source(self, address: str, folder: Path) -> tuple[str, str, type]:
        """The source's name, the address to give it, and the type of its options."""

    def every_sources_options(self) -> Sequence[type]:
        """For the keys of a camera whose own source is not known."""

    def check_source(self, source: Plugin, address: str) -> None: ...

    def output_options(self, name: str) -> type: ...


def load_config(path: Path, installed: Installed) -> Config:
    document = Document(path)
    top = document.mapping(document.root)
    document.check_keys(document.root, EngineSettings, also=("version", "cameras", "outputs"))
    engine = document.read(document.root, EngineSettings)

    model = top.get("model", Entry(EngineSettings.model, document.root.line, "model"))
    labels = _model_labels(document, model, installed)
    if "backend" in top and isinstance(backend := top["backend"].value, str) and backend not in installed.backends():
        document.report(top["backend"], f"unknown backend {excerpt(backend)}; {suggest(backend, installed.backends())}")

    listed = top.get("cameras", Entry(None, document.root.line, "cameras"))
    entries = document.mapping(listed)
    if len(entries) > limits.MAX_CAMERAS:
        document.report(listed, f"{len(entries)} cameras are more than the limit of {limits.MAX_CAMERAS}")
    elif not listed.value:
        document.report(listed, 'name at least one camera, as in "cameras: {door: {source: /dev/video0}}"')
    cameras = [_camera(document, name, entry, labels, installed) for name, entry in entries.items()]
    outputs = _outputs(document, top.get("outputs"), installed)

    document.raise_problems()
    assert engine is not None
    places = {key: document.place(entry) for key, entry in (top | {"model": model}).items()}
    return Config(engine, places, tuple(filter(None, cameras)), outputs)


def _camera(
    document: Document, name: str, entry: Entry, labels: Sequence[str] | None, installed: Installed
) -> Camera | None:
    if isinstance(entry.value, str):
        document.report(entry, 'a camera has a name and keys under it, as in "door: {source: /dev/video0}"')
        return None
    if not name.strip():
        document.report(entry, "a camera needs a name")
    keys = document.mapping(entry)
    found = None
    if "source" in keys and isinstance(written := keys["source"].value, str):
        with document.blame(keys["source"]):
            found = installed.find_source(written, document.folder)

    sources_own = _KEYS_THAT_YIELD & {field.name for field in fields(found[2])} if found else set()
    common = {key: value for key, value in keys.items() if key not in sources_own}
    settings = document.read(replace(entry, value=common), CameraSettings)
    if model := common.get("model"):
        labels = labels if model.value is None else _model_labels(document, model, installed)
    if "labels" in keys and labels is not None:
        _check_labels(document, keys["labels"], labels)
    if found is None:
        document.check_keys(entry, CameraSettings, *installed.every_sources_options())
        return None

    source_name, address, options_type = found
    document.check_keys(entry, CameraSettings, options_type)
    if (options := document.read(entry, options_type)) is None:
        return None
    source = Plugin(source_name, options)
    with document.blame(keys["source"]):
        installed.check_source(source, address)
    places = document.place(keys["source"]), document.place(model) if model else ""
    return settings and Camera(name, settings, source, address, *places)


def _model_labels(document: Document, model: Entry, installed: Installed) -> Sequence[str] | None:
    if isinstance(model.value, str):
        with document.blame(model):
            return installed.model_labels(model.value, document.folder)
    return None


def _check_labels(document: Document, entry: Entry, known: Sequence[str]) -> None:
    for item in entry.value if isinstance(entry.value, list) else [entry]:
        if isinstance(label := item.value, str) and label not in known:
            advice = "write a list, as in [person, dog]" if "," in label else suggest(label, known)
            document.report(item, f"the model has no label {excerpt(label)}; {advice}")


def _outputs(document: Document, entry: Entry | None, installed: Installed) -> tuple[Plugin, ...]:
    listed = document.mapping(entry) if entry else {}
    outputs = []
    for name, options in (listed or {"socket": replace(document.root, value=None, name="outputs")}).items():
        with document.blame(options):
            options_type = installed.output_options(name)
            document.check_keys(options, options_type)
            outputs.append(Plugin(name, document.read(options, options_type)))
    return tuple(outputs)
