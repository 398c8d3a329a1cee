"""Opens each camera as the daemon would, and notes its frame's size or what is wrong."""

import asyncio
import logging
import os

from sightd.core.errors import SightdError, SourceError
from sightd.core.secret import Secret
from sightd.daemon.configuration import camera_for
from sightd.daemon.tools.doctor.probe import probe
from sightd.daemon.tools.init.draft import CameraDraft, Draft
from sightd.plugins.sources.network.tls import fingerprint_to_trust

log = logging.getLogger(__name__)

# Each takes a process with a decoder, and a board has little memory.
_AT_ONCE = 4


def try_cameras(draft: Draft) -> None:
    async def try_all() -> None:
        turns = asyncio.Semaphore(_AT_ONCE)

        async def try_in_turn(camera: CameraDraft) -> None:
            async with turns:
                try:
                    await _try(camera, draft)
                except SightdError as error:
                    camera.problem = str(error)

        await asyncio.gather(*map(try_in_turn, cameras))

    if cameras := [camera for camera in draft.cameras if camera.is_enabled]:
        log.info("trying %s", ", ".join(camera.name for camera in cameras))
        asyncio.run(try_all())


async def _try(camera: CameraDraft, draft: Draft) -> None:
    options: dict[str, object] = {}
    if fingerprint := await asyncio.to_thread(fingerprint_to_trust, camera.address):
        options["fingerprint"] = camera.keys["fingerprint"] = fingerprint
        draft.notes.append(f'no known authority signed the certificate of {camera.name}; "fingerprint" now trusts it')
    options |= {key: _secret(camera.keys[key]) for key in ("username", "password") if key in camera.keys}
    found = await probe(camera_for(camera.address, **options), first_frame_only=True)
    if not found["ok"]:
        raise SourceError(found["reason"])
    camera.size = found["width"], found["height"]


def _secret(written: str | dict[str, str]) -> Secret:
    if isinstance(written, str):
        return Secret(written)
    if written["env"] not in os.environ:
        raise SourceError(f"it was not tried, as the environment variable {written['env']} is not set")
    return Secret(os.environ[written["env"]])
