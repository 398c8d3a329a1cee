"""Decides which events make an alert.

A visitor is told of once, and again only if a dog turns out to be a person. Those who come to one camera within
`GATHER_SECONDS` share an alert. One who follows them closely is of their group, and adds no alert, unless the alert
named nobody of that sort. The cooldown also goes by sort, so that a passing car never hides a person.
"""

import math
import secrets
from dataclasses import dataclass, field

from sightd.core.labels import group_of
from sightd.core.messages import Message

GATHER_SECONDS = 1.0
FOLLOW_SECONDS, MAX_GROUP_SECONDS = 3.0, 10.0
MAX_VISITORS = 4096
MAX_GROUP_EVENTS = 100


@dataclass
class Group:
    began: float
    events: list[Message] = field(default_factory=list)
    id: str = field(default_factory=lambda: secrets.token_hex(6))

    def is_gathering(self, now: float) -> bool:
        return now < self.began + GATHER_SECONDS


class Grouper:
    """Times are on the monotonic clock."""

    def __init__(self) -> None:
        self.latest: dict[str, Group] = {}
        """By camera."""
        self._told: dict[tuple[object, ...], None] = {}
        self._alerted: dict[tuple[str, str], tuple[float, float]] = {}
        """By camera and sort: when the last alert was, and when the last of its group came."""

    def add(
        self, event: Message, now: float, *, cooldown: float, per_event: bool, is_news: bool = True
    ) -> Group | None:
        """Returns the group whose alert the event begins or changes. One that is no news only mends its own alert."""
        camera, sort = event["camera"], group_of(event["label"])
        subject = camera, event["id"] if per_event else event["track"], sort
        group = self.latest.get(camera)
        if group and not group.is_gathering(now):
            group = None
        alerted, followed = self._alerted.get((camera, sort), (-math.inf, -math.inf))
        is_member = group and any(event["track"] == other["track"] for other in group.events)
        if (subject in self._told or not is_news) and not is_member:
            return None
        if group is None:
            if not per_event and now - followed < FOLLOW_SECONDS and now - alerted < MAX_GROUP_SECONDS:
                self._note(subject)
                self._alerted[camera, sort] = alerted, now
                return None
            if now - alerted < cooldown:
                return None
            group = self.latest[camera] = Group(now)
        self._note(subject)
        self._alerted[camera, sort] = group.began, now
        if len(group.events) < MAX_GROUP_EVENTS:
            group.events.append(event)
        return group

    def _note(self, subject: tuple[object, ...]) -> None:
        self._told[subject] = None
        if len(self._told) > MAX_VISITORS:
            del self._told[next(iter(self._told))]
