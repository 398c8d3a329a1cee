"""All that a camera's process does for clips. It outlives reloads and the detection switch, unlike its parts."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sightd.core.records import Frame
from sightd.daemon.cameras.clips.messages import ClipProblem, Cue
from sightd.daemon.cameras.messages import Progress, Settings

if TYPE_CHECKING:
    import av

    from sightd.daemon.cameras.clips.session import Session
    from sightd.daemon.cameras.clips.tap import Tap


class Recorder:
    """It is the analysed source's `PacketSink`."""

    wants_frames = True
    timeout: float | None = None

    def __init__(self, settings: Settings, progress: Progress, send: Callable[[object], None]) -> None:
        self._progress, self._send = progress, send
        self.wants_sound = settings.camera.records_sound
        self._session: Session | None = None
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
            if recording:
                # A camera without clips is spared the memory of their code.
                from sightd.daemon.cameras.clips.session import Session

                self._session = Session(camera, recording, self._progress, self._send)

    def add_packet(self, packet: av.Packet[Any]) -> None:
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
