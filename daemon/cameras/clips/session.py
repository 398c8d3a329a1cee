"""The parts that record a camera under one set of settings."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sightd.config.schema import Camera
from sightd.core.clips import Recording
from sightd.daemon.cameras.clips.messages import ClipProblem
from sightd.daemon.cameras.clips.record_source import RecordReader
from sightd.daemon.cameras.clips.tap import Tap
from sightd.daemon.cameras.clips.writer import ClipWriter
from sightd.daemon.cameras.messages import Progress


class Session:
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
