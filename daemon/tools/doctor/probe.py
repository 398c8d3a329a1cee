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
from sightd.core.errors import SightdError
from sightd.core.records import FrameFormat
from sightd.daemon.cameras.messages import CameraJob, Online, Progress, Settings
from sightd.daemon.cameras.process import WORKER_MODULE, describe_loss, supervise
from sightd.daemon.configuration import camera_for, resolve_config
from sightd.daemon.ipc.messages import WorkerLostError
from sightd.daemon.ipc.process import spawn
from sightd.daemon.ipc.shared_memory import SharedMemory
from sightd.daemon.tasks import first_of
from sightd.plugins.registry import SOURCES

_WATCH_SECONDS = 3.0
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
            cameras += resolve_config(Path(target)).config.cameras
        else:
            # Some cameras take the password in the URL's path.
            cameras.append(replace(camera_for(target), name=re.sub(r"(://[^/?#]*).*", r"\1", target, flags=re.S)))
    return cameras


async def probe(camera: Camera) -> dict[str, Any]:
    section = {"section": "probe", "ok": False, "camera": camera.name, "source": camera.source.name}
    watcher = _Watcher(replace(camera, settings=replace(camera.settings, fps=None), stages=()))
    try:
        await watcher.run()
    except SightdError as error:
        return section | {"reason": str(error)}
    except WorkerLostError as cause:
        return section | {"reason": describe_loss(cause)}
    if (layout := watcher.format) is None:
        return section | {"reason": "it gave no frame"}
    width, height = layout.upright_size
    found = {"width": width, "height": height, "format": layout.pixels, "fps": watcher.rate, "damaged": watcher.damaged}
    return section | {"ok": True} | found


class _Watcher:
    """Runs a camera worker with detection switched off, and samples its count of frames."""

    def __init__(self, camera: Camera) -> None:
        self.format: FrameFormat | None = None
        self.damaged = 0
        self._camera, self._online = camera, asyncio.Event()
        self._samples: list[tuple[float, int]] = []

    @property
    def rate(self) -> float | None:
        """Leaves out the first third of the time, in which a stream catches up on what its server had buffered."""
        if not self._samples:
            return None
        (start, _), (end, last_count) = self._samples[0], self._samples[-1]
        since, count = [sample for sample in self._samples if sample[0] <= start + (end - start) / 3][-1]
        return round((last_count - count) / (end - since), 2) if end > since else None

    async def run(self) -> None:
        with contextlib.closing(SharedMemory.create()) as memory, memory.slot() as slot:
            job = CameraJob(Settings(self._camera, None), memory.descriptor, slot, slot, 1, reconnects=False)
            progress = Progress.in_slot(memory, slot)
            async with spawn(WORKER_MODULE, [memory.descriptor], blas_threads=1) as worker:
                await first_of(supervise(worker, job, progress, self._note), self._sample(progress))
            self.damaged = progress.damaged

    async def _note(self, message: object) -> None:
        if isinstance(message, Online):
            self.format = message.format
            self._online.set()

    async def _sample(self, progress: Progress) -> None:
        # A file has no frame deadline of its own. A camera's comes sooner than this one.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(60 + _WATCH_SECONDS + 3 * self._camera.settings.timeout):
                await self._online.wait()
                while SOURCES.load(self._camera.source.name).pace != "stills":
                    self._samples.append((progress.last_frame_time, progress.next_frame))
                    if self._samples[-1][0] - self._samples[0][0] >= _WATCH_SECONDS:
                        return
                    await asyncio.sleep(0.02)
