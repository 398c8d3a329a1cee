"""One camera in the supervisor: its state, counts and open events, which outlive its workers."""

import contextlib
import logging
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from sightd.config.schema import Camera
from sightd.core.messages import CameraState, Message, message
from sightd.core.records import Size
from sightd.core.store import StateStore
from sightd.core.throttle import Throttle
from sightd.daemon.cameras.clips.link import RecorderLink
from sightd.daemon.cameras.marks import CameraMarks
from sightd.daemon.cameras.messages import Analysed, Declined, Pictures, Settings
from sightd.daemon.inference.closer_look import closer_input
from sightd.daemon.inference.scheduler import Scheduler, Share
from sightd.daemon.ipc.process import Worker
from sightd.daemon.ipc.shared_memory import SharedMemory
from sightd.daemon.metrics.counts import CameraCounts
from sightd.daemon.metrics.rates import RateMeter, RollingMedian
from sightd.daemon.outputs.manager import OutputManager
from sightd.daemon.outputs.pictures import PictureRequest
from sightd.imaging.network_input import InputSpec
from sightd.models.cards.card import ModelCard
from sightd.plugins.pipeline.events import EventTable, OpenEvent
from sightd.plugins.registry import SOURCES

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Services:
    """What all cameras share."""

    memory: SharedMemory
    scheduler: Scheduler
    outputs: OutputManager
    store: StateStore
    input_of: Callable[[ModelCard], InputSpec]
    closer_card_of: Callable[[str], ModelCard | None]
    default_max_age: Callable[[], float]
    on_state: Callable[[], None]


class CameraRuntime:
    def __init__(self, camera: Camera, card: ModelCard, services: Services) -> None:
        self.name, self.config, self.card, self.services = camera.name, camera, card, services
        self.state: CameraState = "connecting"
        self.reason: str | None = None
        self._switches = services.store.table("detecting", sync=True)
        if not self.detecting:
            log.warning("%s: detection is still switched off", self.name)
        self.events = EventTable(camera.name, secrets.token_hex(), services.store.table(f"crossings/{camera.name}"))
        self.marks = CameraMarks(camera.name, services.store)
        self.clips = RecorderLink(camera.name, services.outputs)
        self.share = Share(camera.settings.priority)
        self.counts = CameraCounts(camera.settings.fps)
        self.worker: Worker | None = None
        self.generation = self._tracks_since = 0
        self.next_track_id = 1
        self.explainers = 0
        self._size: Size | None = None
        self._picture_request: PictureRequest | None = None
        self._new_reasons, self._new_sizes = Throttle(3, every=300), Throttle(5, every=300)

    @property
    def detecting(self) -> bool:
        return bool(self._switches.get(self.name, True))

    @property
    def closer_card(self) -> ModelCard | None:
        return self.services.closer_card_of(self.name)

    @property
    def is_stills(self) -> bool:
        return SOURCES.load(self.config.source.name).pace == "stills"

    @property
    def state_fields(self) -> Message:
        reason = {"reason": self.reason} if self.reason else {}
        return {"state": self.state, **reason, **({} if self.detecting else {"detecting": False})}

    def needs_reopening(self, camera: Camera) -> bool:
        """Tracks cannot go on in a picture that is turned or straightened in another way."""
        new, old = (
            (each.source, each.address, each.settings.preparation, each.records_sound) for each in (camera, self.config)
        )
        return new != old

    def reconfigure(self, camera: Camera, card: ModelCard) -> None:
        """Tracks and open events go on, unless the new model has other labels."""
        if card != self.card:
            self.share.duration = RollingMedian()
        if camera.settings.fps != self.config.settings.fps:
            self.counts.meter = RateMeter(camera.settings.fps)
        has_new_labels, self.config, self.card = card.labels != self.card.labels, camera, card
        self.share.priority = camera.settings.priority
        if has_new_labels:
            self.end_events("reloaded")
        self._end_obsolete_events()
        self.send_settings()

    def reset(self, camera: Camera, card: ModelCard) -> None:
        """Prepares for the camera to be opened again. Frame numbers and ids go on."""
        self.config, self.card, self.share = camera, card, Share(camera.settings.priority)
        self.counts = CameraCounts(camera.settings.fps, next_frame=self.counts.progress.next_frame)
        self.state, self.reason, self._size = "connecting", None, None

    def switch(self, *, on: bool) -> None:
        if on != self.detecting:
            self._switches[self.name] = on
            log.info("%s: detection is switched %s", self.name, "on" if on else "off")
            self.end_events("paused")
            self.send_settings()
            self._publish_state()

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        self._count_explainers(+1)
        try:
            yield
        finally:
            self._count_explainers(-1)

    def _count_explainers(self, change: int) -> None:
        """The generation stays, so that a viewer who comes and goes costs no frame its result."""
        before, self.explainers = self.explainers, self.explainers + change
        if self.worker and not (before and self.explainers):
            self.worker.send(self.worker_settings())

    def end_events(self, reason: str) -> None:
        """Ends them all, and rejects whatever the worker still sends about their tracks."""
        self.generation = self._tracks_since = self.generation + 1
        self.services.outputs.publish(*self.events.end_all(reason, time.time()))

    def end_unseen_events(self) -> None:
        """The worker keeps its tracks, so a parked car that the next picture still shows is not announced again."""
        self.services.outputs.publish(*self.events.end_all("gone", time.time()))

    def publish(self, analysed: Analysed) -> frozenset[int] | Declined:
        """Returns the longest sides of the pictures that the outputs want of this frame."""
        fields, changes, outputs = analysed.message, analysed.changes, self.services.outputs
        self.services.scheduler.expect(self.share, is_coming=analysed.has_next_frame and "skipped" not in fields)
        if analysed.generation < self._tracks_since:
            return Declined.ASK_AGAIN
        self.next_track_id = max([self.next_track_id, *(track.id + 1 for track in changes.tracks)])
        self._note_size((fields["width"], fields["height"]))
        age = self.counts.count_analysed(changes.time, skipped="skipped" in fields, crops=analysed.crops)
        fields |= {"seq": outputs.next_seq(), "age_ms": round(age * 1000)}
        events = self.events.apply(changes)
        self.marks.note(events, changes.tracks)
        outputs.publish(fields, *events)
        if analysed.generation != self.generation:
            self._end_obsolete_events()
        self._picture_request = outputs.request_pictures(fields | (analysed.explanation or {}))
        if self.worker and (cue := self.clips.cue_for(self.config, changes, events, self._picture_request.events)):
            self.worker.send(cue)
        return self._picture_request.sides

    def publish_pictures(self, pictures: Pictures) -> None:
        if request := self._picture_request:
            self._picture_request = None
            request.deliver(pictures.by_side)

    def _end_obsolete_events(self) -> None:
        stages, zones = {stage.name for stage in self.config.stages}, self.config.rules.zones

        def is_obsolete(event: OpenEvent) -> bool:
            return event.stage not in stages or (event.kind in ("zone", "loiter") and event.zone not in (None, *zones))

        self.services.outputs.publish(*self.events.end_all("reloaded", time.time(), is_obsolete))

    def worker_settings(self) -> Settings:
        self.counts.progress.is_paused = not self.detecting
        spec = self.services.input_of(self.card) if self.detecting else None
        closer_spec = closer_input(card, self.services.input_of(card)) if (card := self.closer_card) else None
        camera = replace(self.config, rules=replace(self.config.rules, marks=self.marks.marks))
        return Settings(
            camera,
            spec,
            self.card.head == "classifier",
            self.generation,
            self._tracks_since,
            closer_spec,
            self.explainers > 0,
        )

    def send_settings(self) -> None:
        self.generation += 1
        if self.worker:
            self.worker.send(self.worker_settings())
            self.services.scheduler.withdraw_all(self.share)

    def _note_size(self, size: Size) -> None:
        before, self._size = self._size, size
        if before not in (None, size) and not self.is_stills and self._new_sizes.allow():
            log.warning("%s changed its size from %dx%d to %dx%d", self.name, *before or (), *size)

    def set_state(self, state: CameraState, reason: str | None = None) -> None:
        # A dead camera may fail in another way each time. The latest reason gets through in the end.
        if state == self.state and (reason == self.reason or not self._new_reasons.allow()):
            return
        if state == "online":
            self._new_reasons.reset()
        self.state, self.reason = state, reason
        if reason:
            log.warning("%s is %s: %s", self.name, state, reason)
        else:
            log.info("%s %s", self.name, "has ended" if state == "ended" else f"is {state}")
        if state != "online":
            self.end_events(state)
        self._publish_state()

    def _publish_state(self) -> None:
        self.counts.quiet_since, outputs = time.monotonic(), self.services.outputs
        fields = {"camera": self.name, "seq": outputs.next_seq(), "time": round(time.time(), 3), **self.state_fields}
        outputs.publish(message("camera", **fields))
        self.services.on_state()
