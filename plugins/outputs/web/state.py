"""What the web output knows of the daemon, and who is listening."""

from collections import Counter
from collections.abc import Callable

from sightd.core.messages import Message, message, open_events
from sightd.plugins.context import OutputContext
from sightd.plugins.outputs.common.subscribers import broadcast
from sightd.plugins.outputs.web.media import EventMedia
from sightd.plugins.outputs.web.metrics import EVENT_LABELS
from sightd.plugins.outputs.web.pictures import LivePictures
from sightd.plugins.outputs.web.review.source import EventSource
from sightd.plugins.outputs.web.sessions import Sessions
from sightd.plugins.outputs.web.streams import EventStream, Viewer


class WebState:
    def __init__(self, context: OutputContext, fps: float, sessions: Sessions) -> None:
        self.context, self.sessions = context, sessions
        self.hello: Callable[[], Message] | None = None
        """None while the model loads."""
        self.streams: set[EventStream] = set()
        self.pictures = LivePictures(fps, self.viewers)
        self.past: EventSource = context.state.setdefault("past", EventSource(context))
        self.media: EventMedia = context.state.setdefault("media", EventMedia(context))
        self.event_counts: Counter[tuple[str, ...]] = context.state.setdefault("event_counts", Counter())

    def start(self, hello: Callable[[], Message]) -> None:
        self.hello = hello
        for event in open_events(hello()):
            self.past.add_event(event)

    def viewers(self) -> list[Viewer]:
        return [stream for stream in self.streams if isinstance(stream, Viewer)]

    def publish(self, content: Message) -> None:
        self.context.lost += broadcast(content, self.streams)
        match content["type"]:
            case "detections":
                self.pictures.cameras[content["camera"]].latency_ms = content["age_ms"]
            case "event":
                self.past.add_event(content)
                self.media.add_event(content)
                if content["phase"] in ("start", "instant"):
                    self.event_counts[tuple(content.get(key, "") for key in EVENT_LABELS)] += 1
            case "camera":
                self.pictures.reset(content["camera"])
            case "hello":
                for name in self.pictures.cameras.keys() - content["cameras"].keys():
                    del self.pictures.cameras[name]
                for labels in [labels for labels in self.event_counts if labels[0] not in content["cameras"]]:
                    del self.event_counts[labels]
        if content["type"] in ("status", "camera") and (viewers := self.viewers()):
            broadcast(self._health_message(), viewers)

    def _health_message(self) -> Message:
        stats = self.context.daemon.stats()
        cameras = {
            name: {"state": camera.state, "detecting": camera.detecting, "problem": camera.problem, "fps": camera.fps}
            | {"latency_ms": self.pictures.cameras[name].latency_ms}
            for name, camera in stats.cameras.items()
        }
        return message(
            "health",
            problem=stats.engine_problem,
            overloaded=stats.overloaded,
            armed=self.context.daemon.armed,
            cameras=cameras,
            outputs={name: output.problem for name, output in stats.outputs.items() if output.problem},
            state_problem=stats.state_problem,
            reload_problem=stats.reload_problem,
        )
