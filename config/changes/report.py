"""The settings that the page can change: their values, where each comes from, and the changed ones as YAML."""

from dataclasses import fields
from typing import Any

import yaml

from sightd.config.changes.merge import Merge
from sightd.config.changes.records import MASKS, Setting, is_place
from sightd.config.schema import Camera, Config
from sightd.core.rules import Line, Zone

_HEADING = "# Put each setting, zone and line in the place of the one of that name, or add it if there is none.\n"


def settings_of(camera: Camera, merge: Merge) -> dict[Setting, Any]:
    """As the YAML would give them. Masks and ignore areas are left out if no stage would use them."""
    rules, stages = camera.rules, {stage.name: stage.options for stage in camera.stages}
    values: dict[Setting, Any] = {("labels",): rules.labels, ("threshold",): rules.threshold}
    values |= {("zones", name): _keys_of(zone) for name, zone in rules.zones.items()}
    values |= {("lines", name): _keys_of(line) for name, line in rules.lines.items()}
    if MASKS[1] in stages:
        values[MASKS] = getattr(stages[MASKS[1]], MASKS[2])
    if "filter" in stages:
        values["rules", "any", "ignore"] = rules.other_labels.ignore
        own = (setting for setting in merge.merged[camera.name] if setting[0] == "rules")
        values |= {setting: rules.rule_for(setting[1]).ignore for setting in own}
    return values


def changed_settings(merge: Merge, camera: str) -> list[Setting]:
    """A zone or line counts as one setting."""
    settings = (change.setting for change in merge.applied if change.camera == camera)
    return list(dict.fromkeys(setting[:2] if is_place(setting[:2]) else setting for setting in settings))


def origin_of(merge: Merge, camera: str, setting: Setting) -> str:
    changes = [change for change in merge.applied if change.is_under(camera, setting)]
    if (written := merge.written[camera].get(setting)) is None:
        return "set on the page" if changes else "the default"
    place = f"{merge.path.name}:{written.line}"
    if not changes:
        return f"from {place}"
    if not is_place(setting):
        return f"set on the page, in place of {place}"
    if changes[0].setting == setting:
        return f"removed on the page, though still in {place}"
    return f"from {place}, with {' and '.join(change.setting[2] for change in changes)} set on the page"


def export_yaml(config: Config) -> str:
    if (merge := config.merge) is None or not merge.applied:
        return "# Nothing has been changed on the page.\n"
    cameras: dict[str, Any] = {}
    removals = []
    for camera in config.cameras:
        values = settings_of(camera, merge)
        for setting in changed_settings(merge, camera.name):
            if setting not in values:
                removals.append(f"# Remove cameras.{camera.name}.{'.'.join(setting)}.\n")
                continue
            parent = cameras.setdefault(camera.name, {})
            for key in setting[:-1]:
                parent = parent.setdefault(key, {})
            parent[setting[-1]] = values[setting]
    settings = yaml.dump({"cameras": cameras}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000)
    return "".join(removals) + (_HEADING + settings if cameras else "")


def _keys_of(place: Zone | Line) -> dict[str, Any]:
    """Those that are not at their defaults."""
    return {key.name: value for key in fields(place) if (value := getattr(place, key.name)) not in (key.default, {})}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(tuple, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True))
