"""What the web output knows of the daemon, and who is listening."""

from collections import Counter
from collections.abc import Callable, Iterable

from sightd.core.messages import Message, message
from sightd.plugins.context import DaemonApi
from sightd.plugins.outputs.common.filter import Filter
from sightd.plugins.outputs.web.metrics import EVENT_LABELS, Labels, Scrape
from sightd.plugins.outputs.web.options import WebOptions
from sightd.plugins.outputs.web.pictures import Pictures
from sightd.plugins.outputs.web.recent import RecentEvents
from sightd.plugins.outputs.web.streams import Stream, Viewer, as_event
from sightd.plugins.outputs.web.worker import Worker


class WebState:
    def __init__(self, options: WebOptions, host: DaemonApi) -> None:
        self.host = host
        self.hello: Callable[[], Message] | None = None
        """None while the model loads."""
        self.lost = 0
        self.streams: set[Stream] = set()
        self.encoder, self._disk = Worker("web pictures"), Worker("web disk")
        self.pictures = Pictures(options, self.encoder, self._viewers)
        self.recent = RecentEvents(host, self.encoder, self._disk)
        self._events: Counter[Labels] = Counter()
        self.encoder.start()
        self._disk.start()

    def start(self, hello: Callable[[], Message]) -> None:
        self.hello = hello
        for camera in hello()["cameras"].values():
            for event in camera.get("events", []):
                self.recent.note(event)

    def stop(self) -> None:
        for stream in self.streams:
            stream.finish()
        self.encoder.stop()
        self._disk.stop()

    def publish(self, content: Message) -> None:
        self._send(content, self.streams)
        match content["type"]:
            case "event":
                self.recent.note(content)
                if content["phase"] in ("start", "instant"):
                    self._events[tuple(content.get(key, "") for key in EVENT_LABELS)] += 1
            case "hello":
                self.pictures.keep_only(content["cameras"])
                self._events = Counter({key: it for key, it in self._events.items() if key[0] in content["cameras"]})
            case "camera":
                self.pictures.interrupt(content["camera"])
        if content["type"] in ("status", "camera") and (viewers := self._viewers()):
            self._send(self._vitals_message(), viewers)

    def scrape(self) -> Scrape:
        hello = self.hello() if self.hello else None
        return Scrape(self.host.stats(), hello, dict(self._events), len(self._viewers()), self.pictures.encoded)

    def _viewers(self) -> list[Viewer]:
        return [it for it in self.streams if isinstance(it, Viewer)]

    def _send(self, content: Message, streams: Iterable[Stream]) -> None:
        """Encodes it once for each filter that is in use."""
        events: dict[Filter, bytes | None] = {}
        for stream in streams:
            if stream.filter not in events:
                wanted = stream.filter.apply(content)
                events[stream.filter] = None if wanted is None else as_event(wanted)
            if (event := events[stream.filter]) and not stream.put(content["type"], event):
                self.lost += 1

    def _vitals_message(self) -> Message:
        vitals = self.host.stats()
        cameras = {
            name: {"state": it.state, "detecting": it.detecting, "problem": it.problem, "fps": it.fps}
            | {"latency_ms": self.pictures.latency_ms(name)}
            for name, it in vitals.cameras.items()
        }
        return message("vitals", problem=vitals.engine_problem, overloaded=vitals.overloaded, cameras=cameras)
