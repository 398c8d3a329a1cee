"""Runs a camera's pipeline in its own process, with the supervisor for its detector and its outputs."""

import functools
import logging
import time
from collections import Counter
from collections.abc import Callable

from sightd.config.schema import Camera
from sightd.core.records import DetectionResult, Frame, FrameFormat, Size, TimedFrame
from sightd.core.throttle import Throttle
from sightd.daemon.cameras.clips.messages import Cue
from sightd.daemon.cameras.clips.recorder import Recorder
from sightd.daemon.cameras.frame_buffer import FrameBuffer
from sightd.daemon.cameras.messages import (
    Analysed,
    CameraJob,
    Declined,
    Detect,
    Online,
    Pictures,
    Progress,
    Settings,
    Silent,
)
from sightd.daemon.cameras.preparation import load_pixel_kernels, preparer_for
from sightd.daemon.cameras.silence import SilenceTimer
from sightd.daemon.ipc.channel import Channel
from sightd.daemon.ipc.shared_memory import SharedMemory
from sightd.imaging.jpeg import encode_picture
from sightd.imaging.scaler import Scaler
from sightd.plugins.pipeline.explain import Explainer
from sightd.plugins.pipeline.runner import InferenceRequest, Pipeline, StageSpec
from sightd.plugins.pipeline.serialize import result_message
from sightd.plugins.registry import SOURCES, STAGES

log = logging.getLogger(__name__)

STAGE_SECONDS = 10.0
# A stage may load a library or a model of its own when it is made, or at its first frame.
_FIRST_STAGE_SECONDS = 60.0
# How soon a camera with a low `fps` notices a reload.
_IDLE_SECONDS = 0.5


def stage_specs(camera: Camera) -> list[StageSpec]:
    return [StageSpec(stage.name, STAGES.load(stage.name), stage.options) for stage in camera.stages]


class Analysis:
    def __init__(
        self,
        job: CameraJob,
        channel: Channel,
        memory: SharedMemory,
        progress: Progress,
        buffer: FrameBuffer,
        recorder: Recorder,
    ) -> None:
        self._recorder = recorder
        self._channel, self._memory, self._slot = channel, memory, job.picture_slot
        self._progress, self._buffer, self._settings = progress, buffer, job.settings
        self._new_settings: list[Settings] = []
        self._faults, self._fault_log = Counter[str](), Throttle()
        # A scaler keeps its filters, so the frame, its crops and its JPEGs each have their own.
        self._scaler_for: Callable[[object], Scaler] = functools.lru_cache(8)(lambda _: Scaler())
        self._is_warm = self._is_too_late = False
        camera = job.settings.camera
        self._is_stills = SOURCES.load(camera.source.name).pace == "stills"
        self._pipeline = Pipeline(
            camera.rules, stage_specs(camera), self._guard, job.first_track_id, load_pixel_kernels
        )
        self._explainer = Explainer(self._pipeline)

    def run(self, on_settings: Callable[[Camera], None]) -> None:
        is_online, prepare, silence = False, preparer_for(self._settings.camera), SilenceTimer()
        for captured in self._buffer.frames(_IDLE_SECONDS):
            timed = captured and prepare(captured)
            if not is_online and (timed or self._progress.waits_for_pictures):
                is_online = True
                self._channel.send(Online(timed.frame.format if timed else None))
            if timed:
                silence.note_frame(timed.time)
            elif silence.expires(self._progress.waiting_time):
                self._channel.send(Silent())
            while True:
                self._apply_new_settings(on_settings, has_frame=timed is not None)
                if timed is None or self._analyse(timed):
                    break
                if self._buffer.has_frame:
                    self._buffer.count_overtaken()
                    break

    def _analyse(self, timed: TimedFrame) -> bool:
        """Returns False if the frame was given up for newer settings or a newer frame."""
        settings, self._is_too_late = self._settings, False
        if settings.input is None:
            return True
        size, detect = timed.frame.format.upright_size, functools.partial(self._detect, timed.time)
        network_size = None if settings.is_classifier else settings.input.nominal_size(size)
        grid, may_be_last = settings.input.grid(size), self._progress.waits_for_pictures
        result = self._pipeline.process(timed, detect, network_size, grid, may_be_last=may_be_last)
        if result is None:
            return self._is_too_late
        self._is_warm = True
        message = result_message(result, self._pipeline.rules)
        has_next = self._buffer.has_frame or (self._is_stills and not settings.camera.settings.fps)
        why = self._explainer.fields(result) if settings.explains else None
        sides = self._ask(Analysed(settings.generation, message, result.changes, len(result.crops), has_next, why))
        if isinstance(sides, frozenset) and sides:
            pictures = {side: encode_picture(timed.frame, side, self._scaler_for(side)) for side in sides}
            self._channel.send(Pictures(pictures))
        return not isinstance(sides, Declined)

    def _apply_new_settings(self, on_settings: Callable[[Camera], None], *, has_frame: bool) -> None:
        while True:
            for settings in self._new_settings:
                if settings.tracks_since != self._settings.tracks_since:
                    self._pipeline.reset()
                self._settings, self._is_warm = settings, False
                self._pipeline.reconfigure(settings.camera.rules, stage_specs(settings.camera))
                on_settings(settings.camera)
                self._recorder.configure(settings)
            self._new_settings.clear()
            # Stills wait while detection is off, since each of them is to be analysed. But a source that waits for
            # pictures shows the present, which the switch keeps private.
            is_private = self._progress.is_paused and self._progress.waits_for_pictures
            must_wait = has_frame and self._is_stills and not self._settings.input and not is_private
            if not (must_wait or self._channel.has_message()):
                return
            self._new_settings.append(self._channel.receive())

    def _detect(self, captured_at: float, frame: Frame, request: InferenceRequest) -> DetectionResult | None:
        is_closer_look, updates = request.purpose == "closer look", len(self._new_settings)
        settings = self._new_settings[-1] if is_closer_look and updates else self._settings
        spec = settings.closer_input if is_closer_look else settings.input
        if spec is None or (request.purpose == "crop" and self._buffer.has_frame):
            return None
        part, region = spec.select(frame, request.crop, request.windows)
        size: Size = region.placement.width, region.placement.height
        pixels = self._scaler_for(request.purpose).scale(part, size, spec.preprocessing.pixel_format)
        layout = FrameFormat(spec.preprocessing.pixel_format, *size)
        self._memory.read(self._slot, layout).planes[0].reshape(pixels.shape)[...] = pixels
        ask = Detect(
            settings.generation, captured_at, layout, region, request.threshold, request.labels, request.purpose
        )
        while (answer := self._ask(ask)) is Declined.ASK_AGAIN:
            if self._new_settings or self._buffer.has_frame:
                break
        self._is_too_late = answer is Declined.TOO_LATE
        if not isinstance(answer, DetectionResult):
            # A look that a reload has interrupted is made again, or its object would be announced unchecked.
            is_interrupted = is_closer_look and len(self._new_settings) > updates
            return self._detect(captured_at, frame, request) if is_interrupted else None
        self._explainer.note(request, answer)
        return answer

    def _ask(self, question: Detect | Analysed) -> object:
        # The wait for a crop does not count against the stage that asked for it.
        deadline, started = self._progress.stage_deadline, time.monotonic()
        self._progress.stage_deadline = 0
        self._channel.send(question)
        while isinstance(answer := self._channel.receive(), Settings | Cue):
            if isinstance(answer, Cue):
                self._recorder.cue(answer)
            else:
                self._new_settings.append(answer)
        self._progress.stage_deadline = deadline and deadline + time.monotonic() - started
        return answer

    def _guard(self, stage: str, call: Callable[[], object]) -> None:
        """A stage that raises is left out of that frame. The supervisor replaces a worker whose stage is stuck."""
        progress, camera = self._progress, self._settings.camera
        progress.stage = stage.encode()[:63]
        timeout = max(STAGE_SECONDS if self._is_warm else _FIRST_STAGE_SECONDS, camera.settings.timeout)
        progress.stage_timeout, progress.stage_deadline = timeout, time.monotonic() + timeout
        try:
            call()
        except Exception as cause:
            self._faults[stage] += 1
            if self._fault_log.allow(stage):
                problem = f'{camera.name}: "{stage}" has failed {self._faults[stage]:,} time(s)'
                log.error("%s: %s", problem, STAGES.explain(cause), exc_info=self._faults[stage] == 1)
        finally:
            progress.stage_deadline = 0
