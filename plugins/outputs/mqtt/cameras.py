"""What the broker should retain for each camera, worked out from the daemon's messages."""

import secrets
import time
from collections import Counter
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sightd.core.labels import names_for, with_groups
from sightd.core.messages import Message
from sightd.core.rules import CameraRules, Line
from sightd.imaging.jpeg import Picture
from sightd.plugins.outputs.mqtt.names import count_path, line_path, slug
from sightd.plugins.outputs.mqtt.node import NodeStatus

MAX_SEEN_LABELS = 12
_USUAL_LABEL = "person"
_MAX_DIGITS = 15


class CameraTopics:
    """A zone of None is the whole picture."""

    def __init__(self, name: str, saved: MutableMapping[str, Any]) -> None:
        """`saved` keeps each line's total across restarts, together with the total that the broker last confirmed."""
        self._saved = saved
        self.name, self.slug = name, slug(name)
        self.latest_event_id: str | None = None
        self.next_picture: Picture | None = None
        self.jpeg: bytes | None = None
        self.configs: dict[str, bytes] | None = None
        """Caches its discovery messages until its entities change."""
        self._seen_labels: dict[str | None, list[str]] = {}

    def configure(self, entry: Message, rules: CameraRules, model_labels: Sequence[str]) -> None:
        """Takes the camera's entry in a `hello`, and must be called first."""
        self.rules, self._model_labels, self.configs = rules, model_labels, None
        self.zones = [None, *rules.zones]
        self._seen_labels = {
            zone: [label for label in self._seen_labels.get(zone, ()) if label in with_groups(model_labels)]
            for zone in self.zones
        }
        self._lines = [line_path(name, way) for name, line in rules.lines.items() for way in directions_of(line)]
        self._present: dict[str, tuple[str | None, str]] = {}
        self.is_interrupted = False
        self.note_state(entry)
        for event in entry.get("events", ()):
            self.note_event(event)

    def note_state(self, fields: Message) -> None:
        self._state, self.is_detecting = fields["state"], fields.get("detecting", True)

    def note_event(self, event: Message) -> None:
        zone = event.get("zone")
        if event["kind"] == "line":
            if (path := line_path(event.get("line", ""), event.get("direction", ""))) in self._lines:
                total, confirmed = self._counted(path)
                self._saved[f"{self.slug}/{path}"] = [total + 1, confirmed]
        elif event["phase"] == "end":
            # No `camera` message says that a camera has been closed. A reload ends a zone's events without closing it.
            reasons = ("stopped",) if zone else ("stopped", "reloaded")
            if self._present.pop(event["id"], None) and event.get("reason") in reasons:
                self.is_interrupted = True
        elif event["phase"] != "instant" and event["kind"] == ("visit" if zone is None else "zone"):
            self._present[event["id"]] = zone, event["label"]
            self._add_label(zone, event["label"])

    def restore(self, retained: Mapping[str, bytes]) -> None:
        """Carries on from an earlier run. The keys are its topics below the node's."""
        for path in self._lines:
            text, (total, confirmed) = retained.get(f"{self.slug}/{path}", b""), self._counted(path)
            if not text.isdigit() or len(text) > _MAX_DIGITS:
                continue
            # A number that sightd cannot have sent last is the user's, unless the broker has crashed and gone back to
            # what it saved while the daemon was online.
            if confirmed is None or (retained.get("status") == b"offline" and not confirmed <= int(text) <= total):
                self._saved[f"{self.slug}/{path}"] = [int(text) + total - (confirmed or 0), int(text)]
        for zone in self.zones:
            for label in with_groups(self._model_labels):
                if self.rules.makes_events(label) and f"{self.slug}/{count_path(zone, label)}" in retained:
                    self._add_label(zone, label)
        self.jpeg = self.jpeg or retained.get(f"{self.slug}/picture")

    def totals(self) -> dict[str, int]:
        return {path: self._counted(path)[0] for path in self._lines}

    def confirm(self, totals: Mapping[str, int]) -> None:
        """Notes that the broker has these."""
        for path, total in totals.items():
            self._saved[f"{self.slug}/{path}"] = [self._counted(path)[0], total]

    def labels_in(self, zone: str | None) -> Sequence[str]:
        """Returns the labels that have counts of their own."""
        named = None if zone is None else self.rules.zones[zone].labels
        usual = [_USUAL_LABEL] if _USUAL_LABEL in self._model_labels else []
        return named or self.rules.labels or [*usual, *self._seen_labels[zone]]

    def states(self) -> dict[str, str]:
        """Returns the payloads by their paths, in the order in which to send them."""
        totals = {path: str(total) for path, total in self.totals().items()}
        states = self.counts() | totals | {"state": self._state, "detection": "ON" if self.is_detecting else "OFF"}
        # Counts fall to 0 when a camera stops looking, which must not show as an empty porch even for a moment.
        if self.is_detecting and self._state == "online" and not self.is_interrupted:
            return states | {"available": "online"}
        return {"available": "offline"} | states

    def counts(self) -> dict[str, str]:
        present = Counter((zone, name) for zone, label in self._present.values() for name in (None, *names_for(label)))
        return {
            count_path(zone, label): str(present[zone, label])
            for zone in self.zones
            for label in (None, *self.labels_in(zone))
        }

    def _counted(self, path: str) -> tuple[int, int | None]:
        total, confirmed = self._saved.get(f"{self.slug}/{path}", (0, None))
        return total, confirmed

    def _add_label(self, zone: str | None, label: str) -> None:
        seen = self._seen_labels.get(zone)
        if seen is not None and label not in (*seen, _USUAL_LABEL) and len(seen) < MAX_SEEN_LABELS:
            seen.append(label)
            self.configs = None


@dataclass
class NodeState:
    """What outlives a connection and a reload."""

    cameras: dict[str, CameraTopics] = field(default_factory=dict)
    version: str = ""
    run_id: str = field(default_factory=lambda: f"{int(time.time() * 1000):014d}-{secrets.token_hex(4)}")
    """Of two daemons, the one that started first has the smaller."""
    status: NodeStatus | None = None
    """As last published."""
    is_restored: bool = False
    lacks_discovery_rights: bool = False


def directions_of(line: Line) -> list[str]:
    """Returns the line's directions as its events name them."""
    return list(dict.fromkeys(line.counted.values()))
