"""Lays changes over the YAML's tree before it is read, so that both pass the same checks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sightd.config.changes.records import MASKS, PLACE_KEYS, Change, Setting, comparable
from sightd.config.tree import SAVED_LINE, Entry, in_long_form


class Merge:
    """One configuration's YAML and changes. Loading fills in the rest."""

    def __init__(self, path: Path, tree: Entry, changes: Iterable[Change] = ()) -> None:
        self.path, self.tree = path, tree
        # A zone comes into being with its points, so those go before its other keys.
        self.changes = sorted(changes, key=lambda change: change.setting[2:] != ("points",))
        self.applied: list[Change] = []
        self.lapsed: list[Change] = []
        """Those whose setting has since been edited in the YAML."""
        self.set_aside: dict[Change, str] = {}
        """Those with which the YAML has become invalid, and why. They are not among `changes`."""
        self.problem: str | None = None
        """Why the saved changes could not be read."""
        self.written: dict[str, dict[Setting, Entry]] = defaultdict(dict)
        """By camera, what the YAML gives for the settings that can be changed."""
        self.merged: dict[str, dict[Setting, Entry]] = defaultdict(dict)

    @property
    def kept(self) -> list[Change]:
        """Those worth saving, which includes the changes of a camera that is gone for now."""
        return [*(change for change in self.changes if change not in self.lapsed), *self.set_aside]

    def camera_keys(self, camera: str, entry: Entry) -> Entry:
        """`entry` has the camera's keys, with the `labels` and `threshold` that it inherits."""
        inherited = dict(_ignore_areas(self.tree.as_dict()))
        self.written[camera] |= inherited | dict(_settings(entry.as_dict()))
        for change in self.changes:
            if change.camera == camera and change.setting != MASKS:
                entry = self._apply(change, entry, change.setting)
        self.merged[camera] |= inherited | dict(_settings(entry.as_dict()))
        return entry

    def stage_options(self, camera: str, stage: str, options: Entry) -> Entry:
        """Masks go in only here, since naming a stage in a camera's `pipeline` would switch it on."""
        if stage != MASKS[1]:
            return options
        if masks := options.get(MASKS[2]):
            self.written[camera][MASKS] = masks
        for change in self.changes:
            if change.is_under(camera, MASKS):
                options = self._apply(change, options, MASKS[2:])
        return options

    def _apply(self, change: Change, entry: Entry, keys: Setting) -> Entry:
        written = self.written[change.camera].get(change.setting)
        is_key_of_place = keys[0] in PLACE_KEYS and keys[2:] not in ((), ("points",))
        has_lost_place = is_key_of_place and keys[:2] not in dict(_settings(entry.as_dict()))
        if comparable(written and written.plain()) != change.was or has_lost_place:
            self.lapsed.append(change)
            return entry
        self.applied.append(change)
        if keys[0] in PLACE_KEYS and (place := entry.as_dict().get(keys[0], _NOTHING).get(keys[1])):
            entry = _with(entry, keys[:2], in_long_form(place))
        return _with(entry, keys, None if change.value is None else _as_entry(change.value, str(change)))


_NOTHING = Entry(None, SAVED_LINE, "")


def _settings(keys: Mapping[str, Entry]) -> Iterator[tuple[Setting, Entry]]:
    yield from (((key,), keys[key]) for key in ("labels", "threshold") if key in keys)
    for kind in PLACE_KEYS:
        for name, written in keys.get(kind, _NOTHING).as_dict().items():
            yield (kind, name), (place := in_long_form(written))
            yield from (((kind, name, key), entry) for key, entry in place.as_dict().items())
    yield from _ignore_areas(keys)


def _ignore_areas(keys: Mapping[str, Entry]) -> Iterator[tuple[Setting, Entry]]:
    for label, rule in keys.get("rules", _NOTHING).as_dict().items():
        if areas := rule.get("ignore"):
            yield ("rules", label, "ignore"), areas


def _with(entry: Entry, keys: Setting, new: Entry | None) -> Entry:
    """A copy with `new` under those keys. What should be a mapping and is none stays, to be reported."""
    if isinstance(entry.value, str | list):
        return entry
    key, children = keys[0], dict(entry.as_dict())
    if keys[1:]:
        children[key] = _with(children.get(key) or Entry(None, SAVED_LINE, f"{entry.name}.{key}"), keys[1:], new)
    elif new:
        children[key] = new
    else:
        children.pop(key, None)
    return replace(entry, value=children)


def _as_entry(value: Any, name: str) -> Entry:
    if isinstance(value, dict):
        return Entry({key: _as_entry(part, name) for key, part in value.items()}, SAVED_LINE, name)
    if isinstance(value, list):
        return Entry([_as_entry(part, name) for part in value], SAVED_LINE, name)
    return Entry(None if value is None else str(value), SAVED_LINE, name)
