"""All that a camera's process does for clips. It outlives reloads and the detection switch, unlike its parts."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import av

from sightd.config.schema import Camera
from sightd.core.clips import Recording
from sightd.core.records import Frame
from sightd.daemon.cameras.clips.messages import ClipProblem, Cue
from sightd.daemon.cameras.clips.record_source import RecordReader
from sightd.daemon.cameras.clips.tap import Tap
from sightd.daemon.cameras.clips.writer import ClipWriter
from sightd.daemon.cameras.messages import Progress, Settings


class _Session:
    """Records under one set of settings."""

    def __init__(
        self, camera: Camera, recording: Recording, progress: Progress, send: Callable[[object], None]
    ) -> None:
        self._send, self._is_closed = send, False
        self._problems, self._lock = dict[str, str | None](), threading.Lock()
        settings, preparation, source = recording.settings, camera.settings.preparation, camera.record_source
        # Beside a `record_source`, the analysed stream stands in only if that costs no encoding.
        self.tap = Tap(settings, preparation, partial(self._report, "source"), may_encode=source is None)
        self._taps, self._reader = [self.tap], None
        if source:
            tap = Tap(settings, replace(preparation, pixel_aspect=None), partial(self._report, "record tap"))
            self._taps.insert(0, tap)
            self._reader = RecordReader(
                source,
                tap,
                partial(self._report, "record source"),
                lambda: progress.is_paused,
                timeout=camera.settings.timeout,
                wants_sound=settings.sound,
            )
        self.writer = ClipWriter(camera.name, recording, self._taps, send, partial(self._report, "writer"))

    def close(self, seconds: float) -> None:
        if self._reader:
            self._reader.close()
        for tap in self._taps:
            tap.close()
        self.writer.close(seconds)
        with self._lock:
            self._is_closed = True

    def _report(self, part: str, problem: str | None) -> None:
        with self._lock:
            if problem != self._problems.get(part) and not self._is_closed:
                self._problems[part] = problem
                self._send(ClipProblem("; ".join(filter(None, self._problems.values())) or None))


class Recorder:
    """It is the analysed source's `PacketSink`."""

    wants_frames = True
    timeout: float | None = None

    def __init__(self, settings: Settings, progress: Progress, send: Callable[[object], None]) -> None:
        self._progress, self._send = progress, send
        self.wants_sound = settings.camera.records_sound
        self._session: _Session | None = None
        self._wanted: object = None
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """With detection off, the rings are dropped and `record_source` is hung up on."""
        camera = settings.camera
        recording = camera.recording if settings.input else None
        if (wanted := (recording, camera.record_source)) != self._wanted:
            if self._session:
                self.close(0)
                self._send(ClipProblem(None))
            self._wanted = wanted
            self._session = _Session(camera, recording, self._progress, self._send) if recording else None

    def add_packet(self, packet: "av.Packet[Any]") -> None:
        if tap := self._tap():
            tap.add_packet(packet)

    def is_frame_due(self) -> bool:
        return bool((tap := self._tap()) and tap.is_frame_due())

    def add_frame(self, frame: Frame) -> None:
        if tap := self._tap():
            tap.add_frame(frame)

    def cue(self, cue: Cue) -> None:
        if self._session:
            self._session.writer.cue(cue)

    def close(self, seconds: float) -> None:
        if session := self._session:
            self._session = None
            session.close(seconds)

    def _tap(self) -> Tap | None:
        session = self._session
        return session.tap if session and not self._progress.is_paused else None
