"""What alerts say."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

from sightd.core.errors import excerpt, printable, suggest
from sightd.core.messages import Message

DEFAULT_TEXT = "{who} at the {camera} ({place}), {time}"
FIELDS = ("who", "label", "count", "camera", "place", "zone", "line", "direction", "time", "date")
MAX_SUMMARY_LINES = 8
_FIELD = re.compile(r" ?\(\{(\w+)\}\)|\{([^{}]*)\}")
_PLURALS = {"person": "people", "man": "men", "woman": "women", "child": "children", "sheep": "sheep", "deer": "deer"}


class Alert(TypedDict):
    """As it waits in the outbox."""

    id: str
    time: float
    text: str
    link: str | None


def check_template(template: str) -> None:
    if not template.strip():
        raise ValueError("text: is empty")
    for match in _FIELD.finditer(template):
        if (name := match[1] or match[2]) not in FIELDS:
            raise ValueError(f"text: unknown field {excerpt(name)}; {suggest(name, FIELDS)}")


def describe_visitors(template: str, events: Sequence[Message]) -> str:
    """The events are of one camera, oldest first. A field in brackets goes with its brackets if it is empty."""

    def listed(*keys: str) -> str:
        return ", ".join(dict.fromkeys(event[key] for event in events for key in keys if key in event))

    labels = Counter({event["track"]: event["label"] for event in events}.values())
    *others, last = (label if count == 1 else f"{count} {_plural(label)}" for label, count in labels.items())
    who = f"{', '.join(others)} and {last}" if others else last
    who += " loitering" if any(event["kind"] == "loiter" for event in events) else ""
    local = time.localtime(events[0]["time"])
    values = {key: listed(key) for key in ("camera", "zone", "line", "direction")} | {
        "who": who[:1].upper() + who[1:],
        "label": ", ".join(labels),
        "count": str(labels.total()),
        "place": listed("zone", "line"),
        "time": time.strftime("%H:%M", local),
        "date": time.strftime("%Y-%m-%d", local),
    }

    def fill(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return values[name] and match[0].replace(f"{{{name}}}", printable(values[name], " "))

    return _FIELD.sub(fill, template)


def body_of(alerts: Sequence[Alert]) -> str:
    """One alert as it is, or a summary of several, with the link of the latest."""
    lines = [_dated(alert) for alert in alerts[-MAX_SUMMARY_LINES:]]
    if len(alerts) > 1:
        since = time.strftime("%a %H:%M", time.localtime(alerts[0]["time"]))
        shown = f". The last {len(lines)}" if len(lines) < len(alerts) else ""
        lines.insert(0, f"{len(alerts)} alerts since {since} could not be sent in time{shown}:")
    return "\n".join(filter(None, [*lines, alerts[-1]["link"]]))


def _dated(alert: Alert) -> str:
    local = time.localtime(alert["time"])
    return ("" if local[:3] == time.localtime()[:3] else time.strftime("%a %d %b: ", local)) + alert["text"]


def _plural(label: str) -> str:
    return _PLURALS.get(label.lower()) or label + ("es" if label.endswith(("s", "x", "ch", "sh")) else "s")
