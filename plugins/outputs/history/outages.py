"""Follows the spans in which a camera could report nothing."""

import time
from typing import Literal, NamedTuple

from sightd.core.messages import Message
from sightd.plugins.outputs.history.database import storable

Cause = Literal["offline", "paused", "stopped"]


class Outage(NamedTuple):
    camera: str
    """Empty when the daemon itself was not running."""
    since: float
    until: float | None
    cause: Cause
    reason: str


class OutageTracker:
    def __init__(self) -> None:
        self.open: dict[str, Outage] = {}

    def follow(self, message: Message) -> list[Outage]:
        """Takes a `hello` or a `camera` message, and returns the outages that it ends or begins."""
        if message["type"] == "hello":
            cameras = {name: Message() for name in self.open} | message["cameras"]
        else:
            cameras = {message["camera"]: message}
        now, changed = message.get("time", time.time()), []
        for name, fields in cameras.items():
            before = self.open.get(name)
            if (cause := _cause(fields, before)) == (before.cause if before else None):
                continue
            if before:
                changed.append(self.open.pop(name)._replace(until=max(now, before.since)))
            if cause:
                reason = fields.get("reason", "") if cause == "offline" else ""
                self.open[name] = Outage(storable(name), now, None, cause, storable(reason))
                changed.append(self.open[name])
        return changed


def _cause(camera: Message, before: Outage | None) -> Cause | None:
    if not camera.get("detecting", True):
        return "paused"
    is_still_away = camera.get("state") == "connecting" and before and before.cause == "offline"
    return "offline" if camera.get("state") == "offline" or is_still_away else None
