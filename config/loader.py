"""Validates a configuration against the plugins and the labels that it is handed."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from sightd.config.changes.merge import Merge
from sightd.config.document import Document
from sightd.config.outputs_reader import OutputsReader
from sightd.config.pipeline_reader import PipelineReader
from sightd.config.rules_reader import RulesReader, with_event_labels
from sightd.config.schema import Camera, CameraSettings, Config, EngineSettings, Plugin, RecordSource
from sightd.config.tree import Entry
from sightd.core import limits
from sightd.core.errors import excerpt, suggest
from sightd.core.labels import has_group, is_among, with_groups
from sightd.core.rules import CameraRules, LabelRule

_ANALYSIS_KEYS = ("zones", "lines", "rules", "pipeline")
_SHARED_SETTINGS = ("fps", "threshold", "labels")
_TOP_KEYS = ("version", "cameras", "pipeline", "rules", "outputs", *_SHARED_SETTINGS)
_CAMERA_KEYS = {*_ANALYSIS_KEYS, *(field.name for field in fields(CameraSettings))}


class Installed(Protocol):
    """What exists on this machine. Each method raises `SightdError` for what does not."""

    def backends(self) -> Sequence[str]: ...

    def model_labels(self, model: str, folder: Path) -> Sequence[str]: ...

    def find_source(self, address: str, folder: Path) -> tuple[str, str, type]:
        """Returns the source's name, the address to give it, and the type of its options."""

    def all_source_options(self) -> Sequence[type]:
        """Returns every source's options type, to check the keys of a camera whose source is unknown."""

    def check_source(self, source: Plugin, address: str) -> None: ...

    def find_record_source(
        self, address: str, folder: Path, analysed: Plugin, analysed_address: str
    ) -> RecordSource: ...

    def gives_stills(self, source: str) -> bool: ...

    def stage(self, name: str) -> Any:
        """Returns the stage's class."""

    def output(self, name: str) -> Any:
        """Returns the output's class."""


class _DisabledCamera(NamedTuple):
    """Its source and login need not exist, but the outputs' filters may still name it and its zones."""

    name: str
    settings: CameraSettings
    rules: CameraRules


def load_config(merge: Merge, installed: Installed) -> Config:
    document = Document(merge.path, merge.tree)
    top = document.mapping(document.root)
    document.check_keys(document.root, EngineSettings, also=_TOP_KEYS)
    engine = document.read(document.root, EngineSettings)

    model = top.get("model", Entry(EngineSettings.model, document.root.line, "model"))
    labels = _model_labels(document, model, installed)
    if engine and engine.closer_model:
        _model_labels(document, top["closer_look"], installed)
    if "backend" in top and isinstance(backend := top["backend"].value, str) and backend not in installed.backends():
        document.report(top["backend"], f"unknown backend {excerpt(backend)}; {suggest(backend, installed.backends())}")

    outputs_reader = OutputsReader(document, installed.output, top.get("outputs"))
    outputs = outputs_reader.outputs
    serves_detector = any(getattr(installed.output(output.name), "serves_detector", False) for output in outputs)

    listed = top.get("cameras", Entry(None, document.root.line, "cameras"))
    entries = document.mapping(listed)
    if len(entries) > limits.MAX_CAMERAS:
        document.report(listed, f"{len(entries)} cameras are more than the limit of {limits.MAX_CAMERAS}")
    elif not listed.value and not serves_detector:
        document.report(listed, 'name at least one camera, as in "cameras: {door: {source: /dev/video0}}"')
    pipelines = PipelineReader(document, installed.stage, top.get("pipeline"))
    read = [_camera(document, name, entry, labels, pipelines, installed, merge) for name, entry in entries.items()]

    document.raise_problems()
    assert engine is not None
    described = [*filter(None, read)]
    enabled = (camera for camera in described if isinstance(camera, Camera))
    cameras = tuple(_with_common_rules(camera, engine, outputs_reader.labels, pipelines) for camera in enabled)
    cameras = tuple(
        camera
        if installed.gives_stills(camera.source.name)
        else replace(camera, recording=outputs_reader.recording_for(camera.name))
        for camera in cameras
    )
    if not cameras and not serves_detector:
        document.report(listed, 'every camera has "enabled: false"; enable one')

    def labels_of(model: str | None) -> Sequence[str]:
        return installed.model_labels(model or engine.model, document.folder)

    if "rules" in top:
        models = {camera.settings.model for camera in described} or {None}
        every_label = sorted({label for model in models for label in labels_of(model)})
        RulesReader(document, every_label).read({"rules": top["rules"]}, CameraRules())
    outputs_reader.check_names(_known_names(described, labels_of))
    document.raise_problems()
    places = {key: document.place(entry) for key, entry in (top | {"model": model}).items()}
    return Config(engine, places, cameras, outputs, serves_detector, merge)


def _camera(
    document: Document,
    name: str,
    entry: Entry,
    labels: Sequence[str] | None,
    pipelines: PipelineReader,
    installed: Installed,
    merge: Merge,
) -> Camera | _DisabledCamera | None:
    if isinstance(entry.value, str):
        document.report(entry, 'a camera has a name and keys under it, as in "door: {source: /dev/video0}"')
        return None
    if not name.strip():
        document.report(entry, "a camera needs a name")
    if len(name) > limits.MAX_NAME:
        document.report(entry, f"a camera's name has at most {limits.MAX_NAME} characters")
    top = document.root.as_dict()
    keys = {key: top[key] for key in _SHARED_SETTINGS if key in top} | document.mapping(entry)
    keys = merge.camera_keys(name, replace(entry, value=keys)).as_dict()
    settings = None if isinstance(entry.value, list) else document.read(replace(entry, value=keys), CameraSettings)
    is_disabled = settings is not None and not settings.enabled
    found = None
    if not is_disabled and "source" in keys and isinstance(written := keys["source"].value, str):
        with document.blame(keys["source"]):
            found = installed.find_source(written, document.folder)

    if found and (clashes := sorted(_CAMERA_KEYS & {field.name for field in fields(found[2])})):
        problem = f'the source "{found[0]}" has an option "{clashes[0]}", which is a key of every camera'
        document.report(keys["source"], f"{problem}; the plugin must rename its option")
        return None

    if model := keys.get("model"):
        labels = labels if model.value is None else _model_labels(document, model, installed)
    base_rules = CameraRules(name, settings.threshold, settings.labels) if settings else CameraRules(name)
    rules = RulesReader(document, labels).read(keys, base_rules, top.get("rules"))
    is_stills = bool(found and installed.gives_stills(found[0]))
    stages = pipelines.read(keys.get("pipeline"), is_stills=is_stills, adjust=partial(merge.stage_options, name))
    _check_rules_are_used(document, top | keys, rules, pipelines.roles(stages))
    if found is None:
        document.check_keys(entry, CameraSettings, *installed.all_source_options(), also=_ANALYSIS_KEYS)
        return _DisabledCamera(name, settings, rules) if settings and is_disabled else None

    source_name, address, options_type = found
    document.check_keys(entry, CameraSettings, options_type, also=_ANALYSIS_KEYS)
    if (options := document.read(entry, options_type)) is None:
        return None
    source = Plugin(source_name, options)
    with document.blame(keys["source"]):
        installed.check_source(source, address)
    places = document.place(keys["source"]), document.place(model) if model else ""
    recorded = None
    if settings and settings.record_source is not None:
        with document.blame(keys["record_source"]):
            recorded = installed.find_record_source(settings.record_source, document.folder, source, address)
    return settings and Camera(name, settings, source, address, *places, rules, stages, recorded)


def _with_common_rules(
    camera: Camera, engine: EngineSettings, output_labels: set[str], pipelines: PipelineReader
) -> Camera:
    rules = with_event_labels(camera.rules, output_labels)
    can_look = "track" in pipelines.roles(camera.stages) and any(
        map(has_group, rules.wanted_labels or rules.model_labels)
    )
    return replace(camera, rules=replace(rules, has_closer_look=engine.has_closer_look and can_look))


def _model_labels(document: Document, model: Entry, installed: Installed) -> Sequence[str] | None:
    if isinstance(model.value, str):
        with document.blame(model):
            return installed.model_labels(model.value, document.folder)
    return None


def _check_rules_are_used(document: Document, keys: dict[str, Entry], rules: CameraRules, roles: set[str]) -> None:
    """Reports zones, lines and rules whose stage is not in the pipeline, since they would silently do nothing."""
    by_label = [rules.other_labels, *rules.label_rules.values()]
    requirements = (
        ("zones", rules.zones, "zones"),
        ("lines", rules.lines, "lines"),
        ("rules", any(rule.must_move for rule in by_label), "moved"),
        ("rules", any(replace(rule, threshold=None, must_move=False) != LabelRule() for rule in by_label), "filter"),
    )
    for key, is_configured, stage in requirements:
        if is_configured and stage not in roles:
            document.report(keys[key], f'this needs the stage "{stage}", which is not in the camera\'s pipeline')


def _known_names(
    cameras: Sequence[Camera | _DisabledCamera], labels_of: Callable[[str | None], Sequence[str]]
) -> dict[str, set[str]]:
    labels = (
        label
        for camera in cameras
        for label in labels_of(camera.settings.model)
        if is_among(label, camera.settings.labels)
    )
    return {
        "cameras": {camera.name for camera in cameras},
        "labels": set(with_groups(labels)),
        "zones": {zone for camera in cameras for zone in camera.rules.zones},
        "lines": {line for camera in cameras for line in camera.rules.lines},
    }
