"""Lets the events of one track share the picture of its visit."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sightd.core.messages import Message
from sightd.imaging.jpeg import Picture
from sightd.plugins.outputs.common.media.filenames import picture_path

# A car that leaves after a day needs a picture of that moment, not of its arrival.
_SHARE_SECONDS = 60.0


class NamedPicture(NamedTuple):
    picture: Picture
    names: tuple[Path, ...]
    """They are relative, since a reload may change the folder while the picture waits."""
    is_box_exact: bool = True


@dataclass
class _Visit:
    start: Message
    names: dict[Path, None]
    picture: Picture | None = None
    is_over: bool = False


class PictureSharing:
    def __init__(self) -> None:
        self._visits: dict[tuple[str, int], _Visit] = {}

    def follow(self, message: Message) -> None:
        if message["type"] == "detections":
            # A visit's last picture comes after its end, but before its camera's next frame.
            for key in [key for key, visit in self._visits.items() if visit.is_over and key[0] == message["camera"]]:
                del self._visits[key]
        elif message["type"] == "event" and message["kind"] == "visit":
            key = message["camera"], message["track"]
            if message["phase"] == "start":
                self._visits[key] = _Visit(message, {picture_path(Path(), message): None})
            elif message["phase"] == "end" and key in self._visits:
                self._visits[key].is_over = True

    def assign(self, event: Message, picture: Picture) -> NamedPicture | None:
        """What is to be written, if anything, now that this is the best picture of `event`."""
        name, visit = picture_path(Path(), event), self._visits.get((event["camera"], event["track"]))
        if visit is None or abs(event["time"] - visit.start["time"]) > _SHARE_SECONDS:
            return NamedPicture(picture, (name,))
        if event["id"] == visit.start["id"]:
            visit.picture = picture
        elif name in visit.names:
            return None
        visit.names[name] = None
        return NamedPicture(visit.picture, tuple(visit.names)) if visit.picture else None
