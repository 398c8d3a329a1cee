"""Makes events for entering a zone, leaving it and loitering in it."""

import math
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from sightd.core.geometry import Area, anchor_of
from sightd.core.labels import is_among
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
    """The events of one track in one zone."""

    name: str
    zone: Zone
    presence: ZoneState
    reported: Dwell | None = None  # The dwell whose `zone` event is open.
    label: str = ""
    is_loitering: bool = False
    # The latest dwell of an unconfirmed track. It is reported once the track is confirmed.
    pending: Dwell | None = None

    def report(self, events: EventRecorder, track: Track) -> None:
        dwell = self.presence.dwell
        if not track.confirmed:
            self.pending = dwell or self.pending
            return
        applies = is_among(track.label, self.zone.labels)
        if self.pending and self.pending is not dwell and applies:
            self._start(events, track, self.pending)
        self.pending = None
        if self.reported and self.reported is not dwell:
            self.end(events, track, "left")
        elif self.reported and not applies:
            self.end(events, track, "reloaded" if track.label == self.label else "relabelled")
            # Should the label come back, the next event must not overlap this one.
            self.presence.dwell = Dwell(track.last_seen, track.last_seen)
        if dwell and applies:
            self._start(events, track, dwell)

    def end(self, events: EventRecorder, track: Track, reason: str) -> None:
        if self.reported:
            for kind in ("loiter", "zone"):
                events.end(kind, track, reason, zone=self.name, until=self.reported.until)
        self.reported, self.is_loitering = None, False

    def _start(self, events: EventRecorder, track: Track, dwell: Dwell) -> None:
        if not self.reported:
            self.reported = dwell
            events.start("zone", track, zone=self.name, since=dwell.since)
        is_loitering = self.zone.loiter is not None and dwell.until - dwell.since >= self.zone.loiter
        if is_loitering and not self.is_loitering:
            events.start("loiter", track, zone=self.name, since=dwell.since)
        elif self.is_loitering and not is_loitering:
            events.end("loiter", track, "reloaded", zone=self.name, until=dwell.until)
        self.label, self.is_loitering = track.label, is_loitering


@dataclass(slots=True)
class _TrackZoneState:
    track: Track
    anchor: AnchorEstimator
    zones: dict[str, _ZoneEventState]
    margin: float = 0.0


class ZonesStage:
    Options = ZonesOptions
    needs = ("track",)

    def __init__(self, options: ZonesOptions, camera: CameraRules) -> None:
        self._states: dict[int, _TrackZoneState] = {}
        self.reconfigure(options, camera)

    def reconfigure(self, options: ZonesOptions, camera: CameraRules) -> None:
        """A zone keeps its events for as long as it keeps its name. The supervisor ends those of a removed zone."""
        self._options = options
        self._zones = [(name, zone, Area(zone.points)) for name, zone in camera.zones.items()]
        if not self._zones:
            self._states.clear()
        for state in self._states.values():
            old, state.zones = state.zones, self._new_zones()
            for name, zone, area in self._zones:
                if kept := old.get(name):
                    if (zone.points, zone.anchor) != (kept.zone.points, kept.zone.anchor):
                        kept.presence.move(area, state.anchor.points[zone.anchor], state.margin)
                    kept.zone, kept.presence.delay, state.zones[name] = zone, options.delay, kept

    def process(self, scene: Scene) -> None:
        if not self._zones:
            return
        before, size = self._states, scene.size
        self._states = {
            track.id: self._update(before.pop(track.id, None), track, scene, size) for track in scene.tracks
        }
        for gone in before.values():
            for zone_state in gone.zones.values():
                if zone_state.reported and zone_state.reported.outside_since is not None:
                    zone_state.end(scene.events, gone.track, "left")
        for sighting in scene.sightings:
            if sighting.track and sighting.track.confirmed and (state := self._states.get(sighting.track.id)):
                _describe(scene, sighting, state)
            else:
                sighting.zones = [
                    name
                    for name, zone, area in self._zones
                    if is_among(sighting.label, zone.labels)
                    and area.contains(anchor_of(sighting.box, zone.anchor, size))
                ]

    def _new_zones(self) -> dict[str, _ZoneEventState]:
        delay = self._options.delay
        return {name: _ZoneEventState(name, zone, ZoneState(area, delay)) for name, zone, area in self._zones}

    def _update(self, state: _TrackZoneState | None, track: Track, scene: Scene, size: Size) -> _TrackZoneState:
        """A hidden track keeps its zones."""
        interval = track.last_seen - state.anchor.time if state else math.inf
        is_seen = state is None or track.last_seen >= scene.time
        state = state or _TrackZoneState(track, AnchorEstimator(track), self._new_zones())
        state.track, anchor = track, state.anchor
        if is_seen:
            anchor.update(track, size)
            state.margin = max(self._options.margin, JITTER * (anchor.width + anchor.height) / 2)
        for zone_state in state.zones.values():
            if is_seen:
                zone_state.presence.step(anchor.points[zone_state.zone.anchor], track.last_seen, interval, state.margin)
            if zone_state.presence.dwell or zone_state.reported or zone_state.pending:
                zone_state.report(scene.events, track)
        return state


def _describe(scene: Scene, sighting: Sighting, state: _TrackZoneState) -> None:
    sighting.zones = []
    for name, zone_state in state.zones.items():
        presence, track = zone_state.presence, state.track
        if dwell := zone_state.reported:
            sighting.zones.append(name)
            if zone_state.zone.loiter is not None and not zone_state.is_loitering:
                seconds = f"{dwell.until - dwell.since:.1f} s, and loiter is {zone_state.zone.loiter:g}"
                scene.remark("loiter", f"track {track.id} has been in zone {name} for {seconds}", sighting)
        elif presence.dwell:
            reason = f"track {track.id} is in zone {name}, whose labels do not include {track.label}"
            scene.remark("zones", reason, sighting)
        elif presence.edge_since is not None and presence.depth:
            reason = (
                f"track {track.id} is {presence.depth:.3f} inside zone {name}, after "
                f"{track.last_seen - presence.edge_since:.1f} s; it enters by staying "
                f"{presence.entry_depth(state.margin):.3f} inside, or after {presence.delay:g} s"
            )
            scene.remark("zones", reason, sighting)
