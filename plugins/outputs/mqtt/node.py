"""The node's own topics, `health` and `armed`, and the entities that Home Assistant makes of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from sightd.core.messages import to_json
from sightd.plugins.context import OutputContext
from sightd.plugins.outputs.mqtt.names import ROOT, config_topic, entity_id, slug
from sightd.plugins.outputs.mqtt.options import MqttOptions


@dataclass(frozen=True)
class NodeStatus:
    problems: dict[str, str | None]
    armed: bool

    @classmethod
    def of(cls, context: OutputContext) -> Self:
        """Whatever reaches the broker shows that this output itself works."""
        stats = context.daemon.stats()
        outputs = {name: None if name == context.name else output.problem for name, output in stats.outputs.items()}
        problems = {f"{slug(name)}_output": problem for name, problem in outputs.items()}
        return cls({"state": stats.state_problem} | problems, context.daemon.armed)


def node_topics(status: NodeStatus, options: MqttOptions, version: str) -> dict[str, bytes]:
    node = options.node_name
    base, topics = f"{ROOT}/{node}", {}
    common = {
        "device": {"identifiers": [base], "name": f"sightd {node}", "manufacturer": "sightd", "sw_version": version},
        "origin": {"name": "sightd", "sw_version": version},
        "availability": [{"topic": f"{base}/status"}],
        "qos": 1,
    }
    for component, path, settings in _entities(status, base) if options.discovery else ():
        config = {"unique_id": f"{base}/{path}", **settings, **common}
        topics[config_topic(options.discovery_prefix, node, component, path)] = to_json(config)
    topics |= {f"{base}/health": to_json(status.problems), f"{base}/armed": "ON" if status.armed else "OFF"}
    return {topic: payload.encode() for topic, payload in topics.items()}


def _entities(status: NodeStatus, base: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    switch = {
        "name": "Armed",
        "default_entity_id": entity_id("switch", base, "armed"),
        "state_topic": f"{base}/armed",
        "command_topic": f"{base}/armed/set",
        "icon": "mdi:shield-home",
    }
    yield "switch", "armed", switch
    for key in status.problems:
        reason = f"value_json.get('{key}')"
        sensor = {
            "name": f"{key.replace('_', ' ').capitalize()} problem",
            "device_class": "problem",
            "entity_category": "diagnostic",
            "state_topic": f"{base}/health",
            "value_template": f"{{{{ 'ON' if {reason} else 'OFF' }}}}",
            "json_attributes_topic": f"{base}/health",
            "json_attributes_template": f"{{{{ dict(reason={reason}) | tojson }}}}",
        }
        yield "binary_sensor", f"health/{key}", sensor
