"""Reads a camera's `record_source`. Whatever happens to it, the analysed stream goes on."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import av

from sightd.config.schema import RecordSource
from sightd.core.backoff import Backoff
from sightd.core.errors import SightdError
from sightd.core.registry import describe_fault
from sightd.daemon.cameras.clips.tap import Tap
from sightd.plugins.protocols import Offer
from sightd.plugins.registry import SOURCES

_MIN_TIMEOUT = 10.0


class RecordReader:
    wants_frames = False

    def __init__(
        self,
        source: RecordSource,
        tap: Tap,
        report: Callable[[str | None], None],
        is_paused: Callable[[], bool],
        *,
        timeout: float,
        wants_sound: bool,
    ) -> None:
        self.timeout: float | None = max(timeout, _MIN_TIMEOUT)
        self.wants_sound = wants_sound
        self._source, self._tap, self._report, self._is_paused = source, tap, report, is_paused
        self._stopping, self._backoff = threading.Event(), Backoff(0.5, 30.0)
        threading.Thread(target=self._run, name="record source", daemon=True).start()

    def add_packet(self, packet: "av.Packet[Any]") -> None:
        if not self._is_paused():
            self._tap.add_packet(packet)

    def close(self) -> None:
        """It hangs up at the next packet."""
        self._stopping.set()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                return self._read()
            except Exception as cause:
                reason = cause if isinstance(cause, SightdError) else describe_fault(cause)
                self._report(f"its record_source fails: {reason}")
            self._stopping.wait(self._backoff.next_pause())
        return None

    def _read(self) -> None:
        plugin, tap = self._source.plugin, self._tap
        source: Any = SOURCES.load(plugin.name)(self._source.address, plugin.options)
        source.set_packet_sink(self)
        with contextlib.closing(source.frames()) as items:
            for count, item in enumerate(items):
                if self._stopping.is_set():
                    return
                # A camera that hangs up at once must not be called in a tight loop.
                if count == 25:
                    self._report(None)
                    self._backoff.reset()
                if not isinstance(item, Offer) or not item.make or self._is_paused():
                    continue
                # A file's rotation is a tag of its frames.
                if (tap.is_frame_due() or not count) and (frame := item.make()):
                    tap.add_frame(frame)
