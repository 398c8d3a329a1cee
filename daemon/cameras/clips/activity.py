"""Decides from a camera's events when it records."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from sightd.core.clips import ClipSettings
from sightd.core.messages import Message
from sightd.core.overlap import iou
from sightd.core.records import Box
from sightd.daemon.cameras.clips.messages import MAX_DELAY, Cue, CuedEvent, StillRequest
from sightd.plugins.pipeline.recorder import FrameChanges

# If no frame is analysed for this long during an event, its clip ends all the same.
_LEASE_SECONDS = 30.0
_SAME_PLACE_IOU = 0.5


@dataclass
class _Followed:
    message: Message
    began: float
    moved: float
    best_moment: float
    places: deque[Box] = field(default_factory=lambda: deque(maxlen=2))
    """Two, since a parked car's box may flicker between the car alone and the car with its neighbour."""


class Activity:
    """An event is active when it starts, when it ends, and until its object has kept its place for `max_still`."""

    def __init__(self) -> None:
        self._open: dict[str, _Followed] = {}
        self._last_seen, self._was_active = 0.0, False

    def follow(
        self,
        settings: ClipSettings,
        frame: FrameChanges,
        events: list[Message],
        best_for: Collection[str] = (),
        still_side: int = 0,
    ) -> Cue | None:
        """`best_for` has the ids of the events that this frame shows best so far."""
        now, tracks = frame.time, {track.id: track for track in frame.tracks}
        since, ended = now, dict[str, float]()
        for event in events:
            began = now - (event["time"] - event["since"])
            if event["phase"] in ("start", "instant"):
                self._open[event["id"]], since = _Followed(event, began, now, now), min(since, began)
            if event["phase"] in ("end", "instant") and event["id"] in self._open:
                ended[event["id"]] = began + event.get("duration", 0.0)

        active, stills, is_going_on = [], [], False
        for event_id, followed in list(self._open.items()):
            track = tracks.get(followed.message["track"])
            if event_id in best_for:
                followed.best_moment = now
            if event_id in ended:
                active.append(CuedEvent(followed.message, followed.began, ended[event_id]))
                stills.append(StillRequest(followed.message, followed.best_moment, still_side))
            # With no track and no end, it was ended between two frames, as when its camera went offline.
            if event_id in ended or track is None:
                del self._open[event_id]
                continue
            if all(iou(track.box, place) < _SAME_PLACE_IOU for place in followed.places):
                followed.places.append(track.box)
                followed.moved = now
            if now - followed.moved <= settings.max_still:
                active.append(CuedEvent(followed.message, followed.began, track.last_seen))
                is_going_on = True

        was_active, self._was_active = self._was_active, is_going_on
        if not active and not was_active:
            return None
        since = max(min([since, *ended.values()]), now - MAX_DELAY)
        self._last_seen = max([self._last_seen, since if ended else 0.0, *(event.last_seen for event in active)])
        until = now + max(_LEASE_SECONDS, settings.after) if is_going_on else self._last_seen + settings.after
        return Cue(since, until, tuple(active), tuple(stills) if still_side else ())
