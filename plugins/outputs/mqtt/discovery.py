"""The entities that Home Assistant makes of a camera."""

from collections.abc import Iterator
from typing import Any, get_args

from sightd.core.messages import CameraState, to_json
from sightd.plugins.outputs.mqtt.entities import PICTURE, CameraEntities, directions_of
from sightd.plugins.outputs.mqtt.names import ROOT, config_topic, count_path, event_path, line_path

_Entity = tuple[str, str, str, dict[str, Any]]
"""Its component, its topic below the camera's, its name, and its own settings."""

EXPIRY_SECONDS = 180
"""A broker that crashes sends no will, and may come back with an "online" that it had saved."""
_PHASES = ["start", "update", "end"]
_IS_OCCUPIED = "{{ 'ON' if value | int(0) > 0 else 'OFF' }}"


def configs_of(view: CameraEntities, node: str, prefix: str, version: str, *, has_picture: bool) -> dict[str, bytes]:
    """The discovery messages, by their topics."""
    base = f"{ROOT}/{node}/{view.slug}"
    common = {
        "device": {
            "identifiers": [base],
            "name": view.name,
            "manufacturer": "sightd",
            "model": f"Camera on {node}",
            "sw_version": version,
        },
        "origin": {"name": "sightd", "sw_version": version},
        "availability": [{"topic": f"{ROOT}/{node}/status"}],
        "qos": 1,
    }
    # A camera that is not looking cannot say that nobody is there.
    while_looking = {
        "availability": [{"topic": f"{ROOT}/{node}/status"}, {"topic": f"{base}/available"}],
        "availability_mode": "all",
        "expire_after": EXPIRY_SECONDS,
    }
    entities = [*_occupancies(view, while_looking), *_lines(view), *_events(view), *_controls(base)]
    if has_picture:
        entities.append(("image", PICTURE, "Last picture", {"content_type": "image/jpeg"}))
    return {
        config_topic(prefix, node, component, f"{view.slug}/{path}"): to_json(
            {
                "name": name,
                "unique_id": f"{base}/{path}",
                "image_topic" if component == "image" else "state_topic": f"{base}/{path}",
                **common,
                **settings,
            }
        ).encode()
        for component, path, name, settings in entities
    }


def _occupancies(view: CameraEntities, availability: dict[str, Any]) -> Iterator[_Entity]:
    occupancy = {"device_class": "occupancy", "value_template": _IS_OCCUPIED, **availability}
    count = {"state_class": "measurement", "icon": "mdi:counter", **availability}
    for zone in view.zones:
        for label in (None, *view.labels_in(zone)):
            yield "binary_sensor", count_path(zone, label), _name(zone, label, "occupancy"), occupancy
            yield "sensor", count_path(zone, label), _name(zone, label, "count"), count


def _lines(view: CameraEntities) -> Iterator[_Entity]:
    total = {"state_class": "total_increasing", "icon": "mdi:swap-horizontal"}
    for name, line in view.rules.lines.items():
        for word in directions_of(line):
            yield "sensor", line_path(name, word), _name(name, word), total


def _events(view: CameraEntities) -> Iterator[_Entity]:
    yield "event", event_path("visit", None), "Visit", {"event_types": _PHASES}
    for name, zone in view.rules.zones.items():
        yield "event", event_path("zone", name), _name(name, "visit"), {"event_types": _PHASES}
        if zone.loiter is not None:
            yield "event", event_path("loiter", name), _name(name, "loitering"), {"event_types": _PHASES}
    for name, line in view.rules.lines.items():
        yield "event", event_path("line", name), _name(name, "crossing"), {"event_types": directions_of(line)}


def _controls(base: str) -> Iterator[_Entity]:
    states = {"device_class": "enum", "options": get_args(CameraState), "entity_category": "diagnostic"}
    yield "sensor", "state", "State", states | {"icon": "mdi:cctv"}
    yield "switch", "detection", "Detection", {"command_topic": f"{base}/detection/set", "icon": "mdi:motion-sensor"}


def _name(*words: str | None) -> str:
    text = " ".join(word for word in words if word)
    return text[:1].upper() + text[1:]
