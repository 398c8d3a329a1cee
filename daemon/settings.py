"""Shows and changes a running camera's settings for the page."""

import asyncio
import json
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from sightd.config.changes.edits import CameraEdits
from sightd.config.changes.file import find_changes_file, write_changes
from sightd.config.changes.merge import Merge
from sightd.config.changes.records import Change
from sightd.config.changes.report import changed_settings, export_yaml, origin_of, settings_of
from sightd.config.schema import Camera
from sightd.config.tree import SAVED_PLACE
from sightd.core.errors import ConfigError, SightdError, excerpt
from sightd.core.labels import GROUPS, has_group, is_among, with_groups
from sightd.core.messages import Message
from sightd.core.secret import without_logins
from sightd.core.store import StateStore
from sightd.daemon.configuration import ResolvedConfig, with_changes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SettingsEditor:
    store: StateStore
    running: Callable[[], ResolvedConfig]
    change_to: Callable[[ResolvedConfig], Awaitable[None]]
    in_turn: Callable[[Callable[[], Awaitable[str]]], Awaitable[str]]
    """Keeps a change apart from reloads and from other changes."""

    def describe(self) -> Message:
        merge = self._merge()
        cameras = {camera.name: self._describe(camera, merge) for camera in self.running().config.cameras}
        return {"cameras": cameras, "problem": merge.problem}

    def export(self) -> str:
        return export_yaml(self.running().config)

    async def edit(self, camera: str, edits: Sequence[object]) -> str:
        return await self.in_turn(partial(self._edit, camera, edits))

    async def forget_lapsed(self) -> None:
        """Or a change would come back if the YAML were ever edited back."""
        if (merge := self.running().config.merge) is None or not merge.lapsed:
            return
        log.info("the YAML now overrides what the page had set for %s", ", ".join(map(str, merge.lapsed)))
        try:
            await self._save(merge, merge.kept)
        except SightdError as error:
            log.warning("%s", error)

    async def _edit(self, camera: str, edits: Sequence[object]) -> str:
        """It starts from the YAML as it was last loaded, so that a half-finished edit of the file plays no part."""
        running, merge = self.running(), self._merge()
        if merge.problem:
            raise SightdError(merge.problem)
        if all(known.name != camera for known in running.config.cameras):
            raise SightdError(f"there is no camera {excerpt(camera)}")
        edited = CameraEdits(merge, camera)
        done = ", ".join(map(edited.apply, edits))
        try:
            resolved = await asyncio.to_thread(with_changes, running, merge, edited.changes)
        except ConfigError as error:
            raise SightdError(_refusal(error, merge)) from None
        await self._save(merge, edited.changes)
        try:
            await self.change_to(resolved)
        except SightdError:
            await self._save(merge, merge.kept)
            raise
        return f"{done or 'changed nothing'} of {camera}"

    async def _save(self, merge: Merge, changes: Sequence[Change]) -> None:
        await asyncio.to_thread(lambda: write_changes(find_changes_file(merge.path), changes))

    def _merge(self) -> Merge:
        if (merge := self.running().config.merge) is None:
            raise SightdError("this daemon runs without a configuration file")
        return merge

    def _describe(self, camera: Camera, merge: Merge) -> Message:
        name, rules = camera.name, camera.rules
        values, changed = settings_of(camera, merge), changed_settings(merge, name)
        labels = sorted(with_groups(rules.model_labels), key=lambda label: (label not in GROUPS, not has_group(label)))
        reported = with_groups(label for label in rules.model_labels if is_among(label, rules.labels))
        return {
            "settings": [
                {
                    "setting": setting,
                    "value": values.get(setting),
                    "origin": origin_of(merge, name, setting),
                    "is_changed": setting in changed,
                    "is_written": setting in merge.written[name],
                }
                for setting in dict.fromkeys([*values, *changed])
            ],
            "set_aside": [
                {"setting": change.setting, "reason": _briefly(reason, merge)}
                for change, reason in merge.set_aside.items()
                if change.camera == name
            ],
            "known_labels": labels,
            "reported_labels": [label for label in labels if label in reported],
            "own_thresholds": {
                label: rule.threshold
                for label, rule in {"any": rules.other_labels, **rules.label_rules}.items()
                if rule.threshold is not None and (label == "any" or rule.threshold != rules.other_labels.threshold)
            },
            "crossings": self._crossings(name),
        }

    def _crossings(self, camera: str) -> list[Message]:
        totals = Counter[tuple[str, str]]()
        for key, count in self.store.table(f"crossings/{camera}").items():
            place = json.loads(key)[2]
            totals[place.get("line"), place.get("direction")] += count
        return [{"line": line, "direction": way, "count": count} for (line, way), count in totals.items()]


def _refusal(error: ConfigError, merge: Merge) -> str:
    text = "\n".join(_briefly(line, merge) for line in str(error).splitlines())
    return text if str(error).startswith(SAVED_PLACE) else f"this does not go with the configuration:\n{text}"


def _briefly(problem: str, merge: Merge) -> str:
    return without_logins(problem.removeprefix(f"{SAVED_PLACE}: ").replace(str(merge.path), merge.path.name))
