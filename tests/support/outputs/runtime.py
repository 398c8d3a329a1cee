"""Outputs in the daemon's real output runtime, with a test in the place of the cameras."""

import contextlib

from sightd.config.schema import Plugin
from sightd.core.messages import message
from sightd.core.store import StateStore
from sightd.daemon.outputs.manager import CLOSE_SECONDS, OutputManager
from sightd.imaging.jpeg import encode_picture
from sightd.imaging.scaler import Scaler
from sightd.plugins.registry import OUTPUTS


def plugin(name, **options):
    return Plugin(name, OUTPUTS.load(name).Options(**options))


def hello_with(events=()):
    return message("hello", seq=0, version="0", labels=["person"], cameras={"door": {"events": list(events)}})


@contextlib.asynccontextmanager
async def running_outputs(*plugins, hello=hello_with, daemon=None, close_seconds=CLOSE_SECONDS, state=None, **more):
    """Yields the manager, whose `publish`, `change_to` and `stats` a test calls. `state` is a file to keep it in."""
    async with StateStore().saving(state) if state else contextlib.nullcontext() as store:
        outputs = OutputManager(hello, store=store, **more)
        outputs.daemon = daemon
        try:
            outputs.open(plugins)
            await outputs.start()
            yield outputs
        finally:
            await outputs.close(close_seconds)


def publish_frame(outputs, frame, detections, events=()):
    """Does what a camera does with an analysed frame, and returns how many pictures it had to encode."""
    outputs.publish(detections, *events)
    request = outputs.request_pictures(detections)
    request.deliver({side: encode_picture(frame, side, Scaler()) for side in request.sides})
    return len(request.sides)
