"""A stand-in for the daemon around the mqtt output, with an event loop in a thread."""

import asyncio
import threading

from sightd.core.messages import message
from sightd.core.rules import CameraRules, Line, Zone
from sightd.plugins.outputs.mqtt.options import MqttOptions
from sightd.plugins.outputs.mqtt.output import MqttOutput

LABELS = ("person", "dog", "car", "traffic light", *(f"thing{number}" for number in range(76)))
SQUARE, UPRIGHT = ((0, 0), (1, 0), (1, 1), (0, 1)), ((0.5, 0), (0.5, 1))
DOOR = CameraRules("door", zones={"porch": Zone(SQUARE)}, lines={"gate": Line(UPRIGHT, directions={"left": "in"})})


class Cameras:
    """The host of an output."""

    def __init__(self, *cameras):
        self.cameras, self.switched = cameras or (DOOR,), []

    def camera_rules(self, name):
        return next((it for it in self.cameras if it.name == name), None)

    def set_detection(self, camera, *, on):
        self.switched.append((camera, on))

    def hello(self):
        cameras = {it.name: {"state": "online"} for it in self.cameras}
        return message("hello", version="1.0", labels=LABELS, cameras=cameras)


class Board(Cameras):
    def __init__(self, *cameras):
        super().__init__(*cameras)
        self.outputs = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def add(self, port, **options):
        output = MqttOutput(MqttOptions(**{"host": "127.0.0.1", "port": port, "node": "pi", **options}))
        output.host = self
        output.open()
        self._run(output.start(self.hello))
        self.outputs.append(output)
        return self

    def close_oldest(self):
        self._run((output := self.outputs.pop(0)).close())
        return output

    def publish(self, *batches, frame=None):
        async def publish():
            for content in (it for batch in batches for it in batch):
                for output in self.outputs:
                    output.publish(content)
            for output in self.outputs if frame else ():
                output.publish_frame(*frame)

        self._run(publish())

    def stop(self):
        while self.outputs:
            self.close_oldest()
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _run(self, work):
        asyncio.run_coroutine_threadsafe(work, self._loop).result(60)
