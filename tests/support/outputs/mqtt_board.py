"""A stand-in for the daemon around the real output runtime, with an event loop in a thread."""

import asyncio
import threading
from types import SimpleNamespace

from sightd.core.messages import message
from sightd.core.rules import CameraRules, Line, Zone
from sightd.daemon.outputs.manager import OutputManager
from sightd.imaging.frames import frame_from_rgb
from tests.support.outputs.runtime import plugin, publish_frame

LABELS = ("person", "dog", "car", "traffic light", *(f"thing{number}" for number in range(76)))
SQUARE, UPRIGHT = ((0, 0), (1, 0), (1, 1), (0, 1)), ((0.5, 0), (0.5, 1))
DOOR = CameraRules("door", zones={"porch": Zone(SQUARE)}, lines={"gate": Line(UPRIGHT, directions={"left": "in"})})


def mqtt(port, **options):
    return plugin("mqtt", **{"host": "127.0.0.1", "port": port, "node": "pi", **options})


class Board:
    def __init__(self, *cameras):
        self.cameras, self.switched = cameras or (DOOR,), []
        self._outputs = OutputManager(self.hello)
        self.daemon = self._outputs.daemon = SimpleNamespace(
            armed=True,
            set_armed=lambda armed: setattr(self.daemon, "armed", armed),
            camera_rules=self.camera_rules,
            set_detection=self.set_detection,
            stats=lambda: SimpleNamespace(outputs=self._outputs.stats(), state_problem=None),
        )
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def camera_rules(self, name):
        return next((camera for camera in self.cameras if camera.name == name), None)

    def set_detection(self, camera, *, on):
        self.switched.append((camera, on))

    def hello(self, events=()):
        cameras = {camera.name: {"state": "online", "events": list(events)} for camera in self.cameras}
        return message("hello", version="1.0", labels=LABELS, cameras=cameras)

    def connect(self, port, **options):
        """Starts with one mqtt output, or reloads with it."""
        return self.load(mqtt(port, **options))

    def load(self, *plugins):
        self._run(self._outputs.change_to(plugins))
        return self

    def stats(self, name="mqtt"):
        return self._outputs.stats()[name]

    def publish(self, *batches):
        self._call(self._outputs.publish, *(content for batch in batches for content in batch))

    def show(self, events, rgb):
        """Publishes the events together with their frame."""
        fields = {"frame": events[0]["frame"], "width": rgb.shape[1], "height": rgb.shape[0], "detections": []}
        detections = message("detections", camera="door", **fields)
        self._call(publish_frame, self._outputs, frame_from_rgb(rgb), detections, events)

    def stop(self, seconds=30):
        """By default it has time enough on a loaded machine."""
        if not self._loop.is_closed():
            self._run(self._outputs.close(seconds))
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _call(self, function, *arguments):
        async def call():
            function(*arguments)

        self._run(call())

    def _run(self, work):
        asyncio.run_coroutine_threadsafe(work, self._loop).result(60)
