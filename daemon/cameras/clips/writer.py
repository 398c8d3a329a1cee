"""Follows the cues, and copies from a ring to files. It has a thread of its own, since a disk may be slow."""

import contextlib
import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from sightd.core.clips import Clip, Recording
from sightd.core.registry import describe_fault
from sightd.core.state import make_folder
from sightd.daemon.cameras.clips.messages import Cue, CuedEvent
from sightd.daemon.cameras.clips.stills import Stills
from sightd.daemon.cameras.clips.tap import Tap
from sightd.imaging.clips.feed import SILENT_SECONDS
from sightd.imaging.clips.mp4 import Mp4Writer
from sightd.imaging.clips.ring import Packet
from sightd.imaging.video import ffmpeg_warnings
from sightd.plugins.outputs.common.media.filenames import clip_path

_POLL_SECONDS = 0.5
_SYNC_SECONDS = 5.0
_RETRY_SECONDS = 2.0
_BATCH = 50


class ClipWriter:
    def __init__(
        self,
        camera: str,
        recording: Recording,
        taps: Sequence[Tap],
        send: Callable[[object], None],
        report: Callable[[str | None], None],
    ) -> None:
        """The first of `taps` is the best. Stills come only from that one, and only if there are several."""
        self._camera, self._recording, self._taps, self._send, self._report = camera, recording, taps, send, report
        self._stills = Stills(send)
        self._cues = deque[Cue](maxlen=1000)
        self._wake, self._is_closing = threading.Event(), False
        self._position: float | None = None
        """The moment from which packets are still to be written. None while nothing is."""
        self._until = self._next_sync = self._next_try = 0.0
        self._tap: Tap | None = None
        self._next_packet: int | None = None
        self._file: Mp4Writer | None = None
        self._active: Sequence[CuedEvent] = ()
        self._unplaced: dict[str, CuedEvent] = {}
        self._placed: set[str] = set()
        self._thread = threading.Thread(target=self._run, name="clip writer", daemon=True)
        self._thread.start()

    def cue(self, cue: Cue) -> None:
        self._cues.append(cue)
        if self._position is None or not cue.events:
            self._wake.set()

    def close(self, seconds: float) -> None:
        """Waits that long for the clip to be finished."""
        self._is_closing = True
        self._wake.set()
        self._thread.join(seconds)

    def write_due(self, now: float, *, is_last: bool = False) -> None:
        while self._cues:
            self._take(self._cues.popleft())
        if self._position is None:
            return
        is_over = is_last or now > self._until + SILENT_SECONDS
        try:
            if now >= self._next_try or is_over:
                with ffmpeg_warnings():
                    is_over |= self._copy()
                    if is_over and self._unplaced and not self._file:
                        self._report('an event has no clip, as no key frame came in time or fits in "buffer_megabytes"')
                    if is_over:
                        self._finish(is_last=True)
                    elif self._file and self._file.is_playable:
                        self._announce(self._file, now)
        except Exception as cause:
            reason = getattr(cause, "strerror", None) or describe_fault(cause)
            self._report(f"cannot write a clip in {self._recording.folder}: {reason}")
            self._abandon()
            self._next_try = now + _RETRY_SECONDS
        if is_over:
            self._position, self._tap, self._active, self._unplaced = None, None, (), {}

    def _run(self) -> None:
        try:
            while not self._is_closing:
                self._wake.wait(None if self._position is None and not self._cues else _POLL_SECONDS)
                self._wake.clear()
                self.write_due(time.monotonic())
        finally:
            # Also after the SystemExit that a report raises once the supervisor has gone.
            self.write_due(time.monotonic(), is_last=True)
            self._stills.close(wait=True)

    def _take(self, cue: Cue) -> None:
        if self._position is None and cue.events:
            self._position = cue.since - self._recording.settings.before
        self._until, self._active = cue.until, cue.events or self._active
        self._unplaced |= {
            event.message["id"]: event for event in cue.events if event.message["id"] not in self._placed
        }
        for request in cue.stills:
            self._stills.ask(request)

    def _copy(self) -> bool:
        """Says whether the clip's end has been reached."""
        if (tap := self._choose_tap()) is not self._tap:
            self._finish()
            self._tap, self._next_packet = tap, None
        while tap and (packets := self._read(tap)):
            for packet in packets:
                if packet.arrival > self._until:
                    return True
                self._add(tap, packet)
        return False

    def _choose_tap(self) -> Tap | None:
        """The best stream that plays, and that a file can begin or go on with."""
        newest = max(tap.feed.ring.last_arrival for tap in self._taps)
        playing = (tap for tap in self._taps if tap.feed.ring.last_arrival >= newest - SILENT_SECONDS)
        return next(
            (tap for tap in playing if tap is self._tap or tap.feed.ring.key_before(math.inf) is not None), None
        )

    def _read(self, tap: Tap) -> list[Packet]:
        """If the disk was too slow for the ring, the clip goes on from the oldest key frame."""
        ring = tap.feed.ring
        while self._next_packet is None or (packets := ring.read(self._next_packet, _BATCH)) is None:
            self._next_packet = ring.key_before(self._position or 0.0)
            if self._next_packet is None:
                return []
        self._next_packet += len(packets)
        return packets

    def _add(self, tap: Tap, packet: Packet) -> None:
        if packet.is_key and self._file and self._must_split(self._file, packet):
            self._finish()
        if packet.is_key and not self._file:
            self._unplaced |= {event.message["id"]: event for event in self._active}
            self._file = Mp4Writer(self._new_path(packet), packet, tap.displayed, has_sound=tap.feed.has_sound)
            self._next_sync = 0.0
        if self._file:
            self._file.add(packet)
            # The file holds its newest frames back, and a failed write would lose them.
            self._position = (self._file.index.arrivals or [packet.arrival])[-1]

    def _must_split(self, file: Mp4Writer, key: Packet) -> bool:
        is_full = file.seconds >= self._recording.settings.max_length or file.size >= self._recording.max_clip_bytes
        has_event = bool(self._placed) or any(event.began < key.arrival for event in self._unplaced.values())
        return (is_full and has_event) or file.is_deleted or not file.suits(key)

    def _new_path(self, key: Packet) -> Path:
        """A clip that goes on from another has the time of its own start in its name."""
        event = min(self._unplaced.values(), key=lambda event: event.began)
        since = event.message["since"] + max(0.0, key.arrival - event.began)
        paths = (clip_path(self._recording.folder, event.message | {"since": since + n}) for n in itertools.count())
        path = next(path for path in paths if not path.exists())
        make_folder(path.parent)
        return path

    def _place_events(self, file: Mp4Writer, *, is_last: bool = False) -> dict[str, float]:
        """Returns the offsets of those that have begun by the file's last frame."""
        offsets, arrivals = {}, file.index.arrivals
        for event_id, event in list(self._unplaced.items()):
            if is_last or event.began <= arrivals[-1]:
                del self._unplaced[event_id]
                if event.last_seen + self._recording.settings.after >= arrivals[0]:
                    offsets[event_id] = round(file.index.offset_at(event.began), 2)
        self._placed.update(offsets)
        return offsets

    def _announce(self, file: Mp4Writer, now: float) -> None:
        offsets, is_sync_due = self._place_events(file), now >= self._next_sync
        if self._placed and (offsets or is_sync_due):
            self._send(Clip(self._camera, file.path, offsets))
        if is_sync_due:
            file.sync()
            self._next_sync = now + _SYNC_SECONDS
            self._report(None)

    def _finish(self, *, is_last: bool = False) -> None:
        if not (file := self._file):
            return
        file.finish()
        offsets = self._place_events(file, is_last=is_last)
        has_events, self._file, self._placed = bool(self._placed), None, set()
        if not has_events:
            file.path.unlink(missing_ok=True)
            return
        self._send(Clip(self._camera, file.path, offsets, is_finished=True))
        self._report(None)
        if len(self._taps) > 1 and self._tap is self._taps[0]:
            self._stills.add_clip(file.path, file.index)

    def _abandon(self) -> None:
        file, has_events = self._file, bool(self._placed)
        self._file, self._placed, self._next_packet = None, set(), None
        if file:
            file.abandon()
            if has_events:
                self._send(Clip(self._camera, file.path, is_finished=True))
            else:
                with contextlib.suppress(OSError):
                    file.path.unlink()
