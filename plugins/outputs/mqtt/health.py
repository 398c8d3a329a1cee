"""The node's `health` topic, and the entities that Home Assistant makes of it."""

from sightd.core.messages import to_json
from sightd.plugins.context import OutputContext
from sightd.plugins.outputs.mqtt.names import ROOT, config_topic, slug
from sightd.plugins.outputs.mqtt.options import MqttOptions

Problems = dict[str, str | None]


def find_problems(context: OutputContext) -> Problems:
    """Whatever reaches the broker shows that this output itself works."""
    stats = context.daemon.stats()
    outputs = {name: None if name == context.name else output.problem for name, output in stats.outputs.items()}
    return {"state": stats.state_problem} | {f"{slug(name)}_output": problem for name, problem in outputs.items()}


def health_topics(problems: Problems, options: MqttOptions, version: str) -> dict[str, bytes]:
    node = options.node_name
    base, topics = f"{ROOT}/{node}", {}
    for key in problems if options.discovery else ():
        reason = f"value_json.get('{key}')"
        config = {
            "name": f"{key.replace('_', ' ').capitalize()} problem",
            "unique_id": f"{base}/health/{key}",
            "device_class": "problem",
            "entity_category": "diagnostic",
            "state_topic": f"{base}/health",
            "value_template": f"{{{{ 'ON' if {reason} else 'OFF' }}}}",
            "json_attributes_topic": f"{base}/health",
            "json_attributes_template": f"{{{{ dict(reason={reason}) | tojson }}}}",
            "device": {
                "identifiers": [base],
                "name": f"sightd {node}",
                "manufacturer": "sightd",
                "sw_version": version,
            },
            "origin": {"name": "sightd", "sw_version": version},
            "availability": [{"topic": f"{base}/status"}],
            "qos": 1,
        }
        topics[config_topic(options.discovery_prefix, node, "binary_sensor", f"health/{key}")] = config
    return {topic: to_json(content).encode() for topic, content in (topics | {f"{base}/health": problems}).items()}
