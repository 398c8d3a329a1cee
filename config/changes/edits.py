"""Turns what was done on the page into changes. Only what differs from the YAML is kept."""

from collections.abc import Iterator, Mapping
from typing import Any

from sightd.config.changes.merge import Merge
from sightd.config.changes.records import Change, Setting, check_setting, check_value, comparable, is_place
from sightd.core.errors import SightdError, excerpt


class CameraEdits:
    def __init__(self, merge: Merge, camera: str) -> None:
        self.changes = merge.kept
        """All cameras' changes, after the edits so far."""
        self._camera, self._written, self._merged = camera, merge.written[camera], merge.merged[camera]

    def apply(self, edit: Any) -> str:
        """Returns what it did. An edit has a `setting`, and either a `value` or `reset`, which goes back to the YAML.

        A zone's or line's value has only the keys that change, and None removes it. It may come with a new `name`, or
        with `is_new`.
        """
        match edit:
            case {"setting": list(keys), "reset": True}:
                check_setting(setting := tuple(keys))
                self._replace(setting, [])
                return f"reset {'.'.join(setting)}"
            case {"setting": list(keys), "value": value}:
                check_setting(setting := tuple(keys))
                check_value(value)
                if is_place(setting):
                    return self._edit_place(setting, value, edit)
                self._replace(setting, [*self._differences({setting: value})])
                return f"changed {'.'.join(setting)}"
        raise SightdError('an edit has a "setting", and a "value" or "reset"')

    def _edit_place(self, setting: Setting, value: Any, edit: Mapping[str, Any]) -> str:
        kind, name = setting[0], edit.get("name", setting[1])
        noun, target = kind.removesuffix("s"), (kind, name)
        check_setting(target)
        if (edit.get("is_new") or target != setting) and target in self._merged:
            raise SightdError(f"there is already a {noun} called {excerpt(name)}")
        if not edit.get("is_new") and setting not in self._merged:
            raise SightdError(f"the {noun} {excerpt(setting[1])} has been removed meanwhile")
        if value is None or target != setting:
            self._replace(setting, [*self._differences({setting: None})])
        if value is None:
            return f"removed the {noun} {setting[1]}"
        old = self._merged[setting].as_dict() if setting in self._merged else {}
        if not isinstance(value, dict) or not (value.get("points", old.get("points"))):
            raise SightdError(f"a {noun} needs its points")
        # The YAML may have a removed one of this name, whose keys must not come back.
        stale = dict.fromkeys(self._written[target].as_dict()) if target in self._written else {}
        wanted = stale | {key: entry.plain() for key, entry in old.items()} | value
        self._replace(target, [*self._differences({(*target, key): part for key, part in wanted.items()})])
        if target != setting:
            return f"renamed the {noun} {setting[1]} to {name}"
        return f"{'changed' if old else 'added'} the {noun} {name}"

    def _differences(self, values: Mapping[Setting, Any]) -> Iterator[Change]:
        for setting, value in values.items():
            was = comparable(self._written[setting].plain()) if setting in self._written else None
            change = Change(self._camera, setting, value, was)
            if comparable(value) != was:
                yield change

    def _replace(self, setting: Setting, changes: list[Change]) -> None:
        self.changes = [*(change for change in self.changes if not change.is_under(self._camera, setting)), *changes]
