"""Events for entering a zone, leaving it and loitering in it."""

import math
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from sightd.core.geometry import Area, anchor_of
from sightd.core.records import Size, Track
from sightd.core.rules import CameraRules, Seconds, Zone
from sightd.plugins.pipeline.recorder import EventRecorder
from sightd.plugins.pipeline.scene import Scene, Sighting
from sightd.plugins.stages.regions.anchor import JITTER, AnchorEstimator
from sightd.plugins.stages.regions.dwell import Dwell, ZoneState


@dataclass(frozen=True)
class ZonesOptions:
    margin: Annotated[float, Ge(0), Le(0.25)] = 0.02
    delay: Seconds = 1.0


@dataclass(slots=True)
class _ZoneEventState:
    """What has been told of one track in one zone."""

    name: str
    zone: Zone
    presence: ZoneState
    told: Dwell | None = None
    loiters: bool = False
    untold: Dwell | None = None
    """The latest stay of a track that is not yet confirmed."""

    def settle(self, book: EventRecorder, track: Track) -> None:
        stay = self.presence.stay
        if not track.confirmed:
            self.untold = stay or self.untold
            return
        wanted = _wants(self.zone, track.label)
        if self.untold and self.untold is not stay and wanted:
            self._start(book, track, self.untold)
        self.untold = None
        if self.told and self.told is not stay:
            self.end(book, track, "left")
        elif self.told and not wanted:
            self.end(book, track, "relabelled")
            # Should the label come back, the next event does not reach back over this one.
            self.presence.stay = Dwell(track.last_seen, track.last_seen)
        if stay and wanted:
            self._start(book, track, stay)

    def end(self, book: EventRecorder, track: Track, reason: str) -> None:
        if self.told:
            for kind in ("loiter", "zone"):
                book.end(kind, track, reason, zone=self.name, until=self.told.until)
        self.told, self.loiters = None, False

    def _start(self, book: EventRecorder, track: Track, stay: Dwell) -> None:
        if not self.told:
            self.told = stay
            book.start("zone", track, zone=self.name, since=stay.since)
        if self.zone.loiter is not None and not self.loiters and stay.until - stay.since >= self.zone.loiter:
            self.loiters = True
            book.start("loiter", track, zone=self.name, since=stay.since)


@dataclass(slots=True)
class _TrackZoneState:
    track: Track
    footing: AnchorEstimator
    accounts: list[_ZoneEventState]
    margin: float = 0.0


class ZonesStage:
    Options = ZonesOptions
    needs = ("track",)

    def __init__(self, options: ZonesOptions, camera: CameraRules) -> None:
        self._options = options
        self._zones = [(name, zone, Area(zone.points)) for name, zone in camera.zones.items()]
        self._anchors = tuple({zone.anchor for zone in camera.zones.values()})
        self._visitors: dict[int, _TrackZoneState] = {}

    def process(self, scene: Scene) -> None:
        if not self._zones:
            return
        before, size = self._visitors, scene.size
        self._visitors = {it.id: self._follow(before.pop(it.id, None), it, scene, size) for it in scene.tracks}
        for gone in before.values():
            for account in gone.accounts:
                if account.told and account.told.outside_since is not None:
                    account.end(scene.events, gone.track, "left")
        for sighting in scene.sightings:
            if sighting.track and sighting.track.confirmed and (visitor := self._visitors.get(sighting.track.id)):
                self._describe(scene, sighting, visitor)
            else:
                sighting.zones = [
                    name
                    for name, zone, area in self._zones
                    if _wants(zone, sighting.label) and area.contains(anchor_of(sighting.box, zone.anchor, size))
                ]

    def _follow(self, visitor: _TrackZoneState | None, track: Track, scene: Scene, size: Size) -> _TrackZoneState:
        interval = track.last_seen - visitor.footing.time if visitor else math.inf
        is_news = visitor is None or track.last_seen >= scene.time
        if visitor is None:
            accounts = [
                _ZoneEventState(name, zone, ZoneState(area, self._options.delay)) for name, zone, area in self._zones
            ]
            visitor = _TrackZoneState(track, AnchorEstimator(track, size), accounts)
        visitor.track, footing = track, visitor.footing
        if is_news:
            footing.follow(track, size, self._anchors)
            visitor.margin = max(self._options.margin, JITTER * (footing.width + footing.height) / 2)
        for account in visitor.accounts:
            if is_news:
                account.presence.step(footing.points[account.zone.anchor], track.last_seen, interval, visitor.margin)
            if account.presence.stay or account.told or account.untold:
                account.settle(scene.events, track)
        return visitor

    def _describe(self, scene: Scene, sighting: Sighting, visitor: _TrackZoneState) -> None:
        sighting.zones = []
        for account in visitor.accounts:
            name, presence, track = account.name, account.presence, visitor.track
            if stay := account.told:
                sighting.zones.append(name)
                if account.zone.loiter is not None and not account.loiters:
                    seconds = f"{stay.until - stay.since:.1f} s, and loiter is {account.zone.loiter:g}"
                    scene.remark("loiter", f"track {track.id} has been in zone {name} for {seconds}", sighting)
            elif presence.stay:
                reason = f"track {track.id} is in zone {name}, whose labels do not include {track.label}"
                scene.remark("zones", reason, sighting)
            elif presence.edge_since is not None and presence.depth:
                reason = (
                    f"track {track.id} is {presence.depth:.3f} inside zone {name}, after "
                    f"{track.last_seen - presence.edge_since:.1f} s; it enters by staying "
                    f"{presence.entry_depth(visitor.margin):.3f} inside, or after {presence.delay:g} s"
                )
                scene.remark("zones", reason, sighting)


def _wants(zone: Zone, label: str) -> bool:
    return zone.labels is None or label in zone.labels
