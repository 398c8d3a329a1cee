"""What is true of one camera, worked out from the daemon's messages."""

from collections import Counter
from collections.abc import Mapping, Sequence

from sightd.core.messages import Message
from sightd.core.rules import CameraRules, Line
from sightd.plugins.outputs.mqtt.names import count_path, line_path, slug

MAX_SEEN_LABELS = 12
PICTURE = "picture"
_USUAL_LABEL = "person"
_MAX_COUNT = 15


class CameraEntities:
    """A zone of None is the whole picture."""

    def __init__(self, name: str) -> None:
        self.name, self.slug = name, slug(name)
        self.rules = CameraRules(name)
        self.picture: bytes | None = None
        self.shape = 0
        """Rises whenever its entities may have changed."""
        self._model_labels: Sequence[str] = ()
        self._state, self._is_detecting = "connecting", True
        self._is_stopping = False
        self._present: dict[str, tuple[str | None, str]] = {}
        self._seen: dict[str | None, list[str]] = {}
        self._crossings: Counter[str] = Counter()

    def become(self, described: Message, rules: CameraRules, model_labels: Sequence[str]) -> None:
        """Takes its entry in a `hello`."""
        self.rules, self._model_labels = rules, model_labels
        self.shape += 1
        self._seen = {zone: [it for it in self._seen.get(zone, ()) if it in model_labels] for zone in self.zones}
        self._crossings = Counter({path: self._crossings[path] for path in self._line_paths()})
        self._present, self._is_stopping = {}, False
        self.note_state(described)
        for event in described.get("events", ()):
            self.note_event(event)

    def note_state(self, described: Message) -> None:
        self._state, self._is_detecting = described["state"], described.get("detecting", True)

    def note_event(self, event: Message) -> None:
        if event["kind"] == "line" and "line" in event and "direction" in event:
            self._crossings[line_path(event["line"], event["direction"])] += 1
        elif event["phase"] == "end":
            # A plugin may give its own kinds of event any reason.
            if self._present.pop(event["id"], None) and event.get("reason") == "stopped":
                self._is_stopping = True
        elif event["phase"] != "instant" and event["kind"] == ("zone" if "zone" in event else "visit"):
            self._present[event["id"]] = event.get("zone"), event["label"]
            self._learn(event.get("zone"), event["label"])

    def recall(self, retained: Mapping[str, bytes]) -> None:
        """Carries on from an earlier run, whose topics are given from below the node's."""
        for path in self._line_paths():
            total = retained.get(f"{self.slug}/{path}", b"")
            if total.isdigit() and len(total) <= _MAX_COUNT:
                self._crossings[path] += int(total)
        for zone in self.zones:
            for label in self._model_labels:
                if f"{self.slug}/{count_path(zone, label)}" in retained:
                    self._learn(zone, label)
        self.picture = self.picture or retained.get(f"{self.slug}/{PICTURE}")

    @property
    def zones(self) -> list[str | None]:
        return [None, *self.rules.zones]

    def labels_in(self, zone: str | None) -> Sequence[str]:
        """Those that are counted by themselves."""
        named = None if zone is None else self.rules.zones[zone].labels
        usual = [_USUAL_LABEL] if _USUAL_LABEL in self._model_labels else []
        return named or self.rules.labels or [*usual, *self._seen[zone]]

    def states(self) -> dict[str, str]:
        """By their topics below the camera's, in the order in which to send them."""
        states = {
            **self.counts(),
            **{path: str(self._crossings[path]) for path in self._line_paths()},
            "state": self._state,
            "detection": "ON" if self._is_detecting else "OFF",
        }
        # Counts fall to 0 when a camera stops looking, which must not show as an empty porch even for a moment.
        if self._is_detecting and self._state == "online" and not self._is_stopping:
            return states | {"available": "online"}
        return {"available": "offline"} | states

    def counts(self) -> dict[str, str]:
        present: Counter[tuple[str | None, str | None]] = Counter(self._present.values())
        present.update((zone, None) for zone, _ in self._present.values())
        return {
            count_path(zone, label): str(present[zone, label])
            for zone in self.zones
            for label in (None, *self.labels_in(zone))
        }

    def _learn(self, zone: str | None, label: str) -> None:
        seen = self._seen.get(zone)
        if seen is not None and label not in (*seen, _USUAL_LABEL) and len(seen) < MAX_SEEN_LABELS:
            seen.append(label)
            self.shape += 1

    def _line_paths(self) -> list[str]:
        return [line_path(name, word) for name, line in self.rules.lines.items() for word in directions_of(line)]


def directions_of(line: Line) -> list[str]:
    """As its events name them."""
    return list(dict.fromkeys(line.directions.get(way, way) for way in line.ways))
