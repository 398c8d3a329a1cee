"""The entities that Home Assistant makes of a camera."""

from collections.abc import Iterator
from typing import Any, get_args

from sightd.core.messages import CameraState, to_json
from sightd.plugins.outputs.mqtt.cameras import CameraTopics, directions_of
from sightd.plugins.outputs.mqtt.names import ROOT, config_topic, count_path, entity_id, event_path, line_path
from sightd.plugins.outputs.mqtt.options import MqttOptions

_Entity = tuple[str, str, str, dict[str, Any]]
"""Its component, its topic below the camera's, its name, and its own settings."""

EXPIRY_SECONDS = 180
"""A broker that crashes sends no will, and may come back with an "online" that it had saved."""
_PHASES = ["start", "update", "end"]
# Home Assistant ignores an empty payload, and would take any other for something that has just happened.
_UNLESS_LATE = {"value_template": "{{ '' if value_json.late is defined else value }}"}
_IS_OCCUPIED = "{{ 'ON' if value | int(0) > 0 else 'OFF' }}"


def discovery_configs(camera: CameraTopics, options: MqttOptions, version: str) -> dict[str, bytes]:
    """Returns the camera's discovery messages by their topics."""
    node = options.node_name
    base = f"{ROOT}/{node}/{camera.slug}"
    common = {
        "device": {
            "identifiers": [base],
            "name": camera.name,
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
    entities = [*_occupancies(camera, while_looking), *_lines(camera), *_events(camera), *_controls(base)]
    if options.pictures:
        entities.append(("image", "picture", "Last picture", {"content_type": "image/jpeg"}))
    return {
        config_topic(options.discovery_prefix, node, component, f"{camera.slug}/{path}"): to_json(
            {
                "name": name,
                "default_entity_id": entity_id(component, camera.name, name),
                "unique_id": f"{base}/{path}",
                "image_topic" if component == "image" else "state_topic": f"{base}/{path}",
                **common,
                **(_UNLESS_LATE if component == "event" else {}),
                **settings,
            }
        ).encode()
        for component, path, name, settings in entities
    }


def _occupancies(camera: CameraTopics, availability: dict[str, Any]) -> Iterator[_Entity]:
    occupancy = {"device_class": "occupancy", "value_template": _IS_OCCUPIED, **availability}
    count = {"state_class": "measurement", "icon": "mdi:counter", **availability}
    for zone in camera.zones:
        for label in (None, *camera.labels_in(zone)):
            yield "binary_sensor", count_path(zone, label), _name(zone, label, "occupancy"), occupancy
            yield "sensor", count_path(zone, label), _name(zone, label, "count"), count


def _lines(camera: CameraTopics) -> Iterator[_Entity]:
    total = {"state_class": "total_increasing", "icon": "mdi:swap-horizontal"}
    for name, line in camera.rules.lines.items():
        for direction in directions_of(line):
            yield "sensor", line_path(name, direction), _name(name, direction), total


def _events(camera: CameraTopics) -> Iterator[_Entity]:
    yield "event", event_path("visit", None), "Visit", {"event_types": _PHASES}
    for name, zone in camera.rules.zones.items():
        yield "event", event_path("zone", name), _name(name, "visit"), {"event_types": _PHASES}
        if zone.loiter is not None:
            yield "event", event_path("loiter", name), _name(name, "loitering"), {"event_types": _PHASES}
    for name, line in camera.rules.lines.items():
        yield "event", event_path("line", name), _name(name, "crossing"), {"event_types": directions_of(line)}


def _controls(base: str) -> Iterator[_Entity]:
    states = {"device_class": "enum", "options": get_args(CameraState), "entity_category": "diagnostic"}
    yield "sensor", "state", "State", states | {"icon": "mdi:cctv"}
    yield "switch", "detection", "Detection", {"command_topic": f"{base}/detection/set", "icon": "mdi:motion-sensor"}


def _name(*words: str | None) -> str:
    text = " ".join(word for word in words if word)
    return text[:1].upper() + text[1:]
