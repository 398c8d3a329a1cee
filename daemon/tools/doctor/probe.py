"""Opens a camera as the daemon would, with the same worker, deadlines and reasons, and watches it briefly."""

import asyncio
import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sightd.config.schema import Camera
from sightd.core.errors import SightdError, SourceError
from sightd.core.records import FrameFormat
from sightd.daemon.cameras.messages import CameraJob, Online, Progress, Settings
from sightd.daemon.cameras.process import WORKER_MODULE, describe_loss, supervise
from sightd.daemon.configuration import camera_for, resolve_config
from sightd.daemon.ipc.messages import WorkerLostError
from sightd.daemon.ipc.process import spawn
from sightd.daemon.ipc.shared_memory import SharedMemory
from sightd.daemon.tasks import first_of
from sightd.plugins.registry import SOURCES

_WATCH_SECONDS, _SAMPLE_SECONDS = 3.0, 0.02
_LOGIN = re.compile(r"(?is)^[\w+.-]*:.*(@|%40|(pass(word|wd)?|pwd|pw|token|secret|key|auth)\s*(=|%3d))")


def cameras_to_probe(targets: Sequence[str]) -> list[Camera]:
    """Each target is a source, or a configuration that stands for all of its cameras."""
    # This check comes first and does not repeat the URL, so that no error can quote a login.
    if any(_LOGIN.search(target) and not os.path.lexists(target) for target in targets):
        raise SightdError(
            "a URL with a login is refused here, as every user can read a command's arguments; "
            'put the camera in a configuration with "username" and "password", and run "sightd doctor FILE.yaml"'
        )
    cameras: list[Camera] = []
    for target in targets:
        if "://" not in target and target.lower().endswith((".yaml", ".yml")):
            cameras += resolve_config(Path(target), needs_files=False).config.cameras
        else:
            # Some cameras take the password in the URL's path.
            cameras.append(replace(camera_for(target), name=re.sub(r"(://[^/?#]*).*", r"\1", target, flags=re.S)))
    return cameras


async def probe(camera: Camera, *, first_frame_only: bool = False) -> dict[str, Any]:
    section = {"section": "probe", "ok": False, "camera": camera.name, "source": camera.source.name}
    seconds = 0 if first_frame_only else _WATCH_SECONDS
    try:
        found = await _watch(replace(camera, settings=replace(camera.settings, fps=None), stages=()), seconds)
    except SightdError as error:
        return section | {"reason": str(error)}
    except WorkerLostError as cause:
        return section | {"reason": describe_loss(cause)}
    return section | {"ok": True} | found


async def _watch(camera: Camera, seconds: float) -> dict[str, Any]:
    """Runs a camera worker with detection switched off, and samples its count of frames."""
    formats: list[FrameFormat | None] = []
    samples: list[tuple[float, int]] = []

    async def note(message: object) -> None:
        if isinstance(message, Online):
            formats.append(message.format)

    async def sample() -> None:
        while not formats:
            await asyncio.sleep(_SAMPLE_SECONDS)
        while SOURCES.load(camera.source.name).pace != "stills":
            samples.append((progress.last_frame_time, progress.next_frame))
            if samples[-1][0] - samples[0][0] >= seconds:
                return
            await asyncio.sleep(_SAMPLE_SECONDS)

    # A file has no frame deadline of its own. A camera's comes sooner than this one.
    limit = 60 + seconds + 3 * camera.settings.timeout
    with contextlib.closing(SharedMemory.create()) as memory, memory.slot() as slot:
        job = CameraJob(Settings(camera, None), memory.descriptor, slot, slot, 1, reconnects=False)
        progress = Progress.in_slot(memory, slot)
        async with spawn(WORKER_MODULE, [memory.descriptor], blas_threads=1) as worker:
            await first_of(supervise(worker, job, progress, note), sample(), asyncio.sleep(limit))
    if not formats:
        raise SourceError("it gave no frame")
    if formats[0] is None:
        return {"width": None, "height": None, "format": None, "fps": None, "damaged": 0}
    (width, height), pixels = formats[0].upright_size, formats[0].pixels
    return {"width": width, "height": height, "format": pixels, "fps": _rate(samples), "damaged": progress.damaged}


def _rate(samples: list[tuple[float, int]]) -> float | None:
    """Leaves out the first third of the time, in which a stream catches up on what its server had buffered."""
    if not samples:
        return None
    (start, _), (end, last_count) = samples[0], samples[-1]
    since, count = [sample for sample in samples if sample[0] <= start + (end - start) / 3][-1]
    return round((last_count - count) / (end - since), 2) if end > since else None
