"""The real daemon and a real subscriber, for a few seconds, with a summary of what came over the socket."""

import asyncio
import io
import logging
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from sightd.config.schema import Config, EngineSettings, Plugin
from sightd.core import limits
from sightd.core.errors import SightdError, SourceError
from sightd.core.messages import Message
from sightd.core.records import Detection
from sightd.daemon.configuration import ResolvedConfig, camera_for
from sightd.daemon.signals import stop_on_signals
from sightd.daemon.supervisor import Supervisor
from sightd.imaging.jpeg import Picture
from sightd.models.cards.resolve import resolve_card
from sightd.plugins.outputs.socket.output import SocketOptions, SocketOutput
from sightd.plugins.outputs.socket.subscriber import subscribe
from sightd.plugins.sources.demo import ADDRESS as BUILT_IN

log = logging.getLogger(__name__)

_USUAL_PICTURE = "sightd-demo.jpg"
# A socket's path is short, so a deep temporary folder will not do.
_MAX_TEMPORARY_FOLDER = 70


@dataclass
class LabelSummary:
    frames: int = 0
    best: float = 0.0


@dataclass
class Summary:
    model: str = ""
    backend: str = ""
    labels: dict[str, LabelSummary] = field(default_factory=dict)
    ages_ms: list[int] = field(default_factory=list)
    """One for each analysed frame."""
    fps: float | None = None
    failure: str | None = None
    picture: Path | None = None


def run_demo(source: str | None, engine: EngineSettings, seconds: float, picture: Path | None) -> Summary:
    """Ends with the source, `seconds` after its first frame, when it fails, or on a signal."""
    camera, card = camera_for(BUILT_IN if source is None else source), resolve_card(engine.model)
    picture = _away_from_input(picture, Path(camera.address))
    parent = None if len(os.fsencode(tempfile.gettempdir())) <= _MAX_TEMPORARY_FOLDER else "/tmp"
    with tempfile.TemporaryDirectory(prefix="sightd-", dir=parent) as folder:
        socket = Path(folder, "sightd.sock")
        output = _DemoOutput(options := SocketOptions(socket))
        resolved = ResolvedConfig(Config(engine, {}, (camera,), (Plugin("socket", options),)), card)
        summary = asyncio.run(_watch(Supervisor(resolved, lambda _: output), socket, seconds))
    if summary.ages_ms:
        summary.picture = output.save(picture)
    elif summary.failure:
        raise SourceError(summary.failure)
    return summary


def _away_from_input(picture: Path | None, source: Path) -> Path:
    """The picture must neither replace an input nor become one for the next run."""
    chosen = picture or Path(_USUAL_PICTURE)
    real = Path(os.path.realpath(chosen))
    if Path(os.path.realpath(source)) not in (real, real.parent):
        return chosen
    if picture:
        raise SightdError(f"{picture} would replace or join the pictures to analyse; give --picture another place")
    return Path(tempfile.mkdtemp(prefix="sightd-"), _USUAL_PICTURE)


async def _watch(supervisor: Supervisor, socket: Path, seconds: float) -> Summary:
    loop = asyncio.get_running_loop()

    def stop_in(delay: float) -> None:
        loop.call_soon_threadsafe(loop.call_later, delay, supervisor.stop)

    stop_on_signals(supervisor.stop)
    async with supervisor:
        listening = loop.run_in_executor(None, _listen, subscribe(socket), seconds, stop_in)
        try:
            await supervisor.serve()
        except SourceError:
            # The subscriber has heard the reason.
            pass
        except BaseException:
            listening.cancel()
            raise
    try:
        return await listening
    except SightdError:
        # A signal came while the model was loading, so there was no hello.
        return Summary()


def _listen(messages: Iterable[Message], seconds: float, stop_in: Callable[[float], None]) -> Summary:
    summary, first_arrival = Summary(), None
    for message in messages:
        if message["type"] == "hello":
            summary.model, summary.backend = message["model"], message["backend"]
        elif message.get("state") == "offline":
            summary.failure = message["reason"]
            stop_in(0)
        elif message["type"] == "detections":
            if first_arrival is None:
                first_arrival = time.monotonic()
                stop_in(seconds)
            else:
                summary.fps = len(summary.ages_ms) / (time.monotonic() - first_arrival)
            summary.ages_ms.append(message["age_ms"])
            # The best comes first, and so is the last to be written.
            scores = {found["label"]: found["score"] for found in reversed(message["detections"])}
            for label, score in scores.items():
                if label not in summary.labels:
                    log.info("seeing: %s", label)
                seen = summary.labels.setdefault(label, LabelSummary())
                seen.frames, seen.best = seen.frames + 1, max(seen.best, score)
    return summary


class _DemoOutput(SocketOutput):
    """Also keeps the frame with the surest detection, since the socket carries no pictures."""

    def __init__(self, options: SocketOptions) -> None:
        super().__init__(options)
        self._score = -1.0
        self._taken_at = -math.inf
        self._kept: tuple[Picture, Message] | None = None

    def frame_side(self, message: Message) -> int | None:
        score = message["detections"][0]["score"] if message["detections"] else 0.0
        # While nothing is seen, a later frame is better: a camera's first frames are often dark.
        if score <= self._score and (self._score or message["time"] - self._taken_at < 1):
            return None
        self._score, self._taken_at = score, message["time"]
        return limits.MAX_PICTURE_SIDE

    def publish_frame(self, message: Message, picture: Picture) -> None:
        self._kept = picture, message

    def save(self, path: Path) -> Path | None:
        # Only now, so that these imports do not delay the first detection.
        import numpy as np
        from PIL import Image

        from sightd.imaging.drawing import draw_detections, save_picture

        if self._kept is None:
            return None
        picture, message = self._kept
        detections = [
            Detection(found["label"], found["class_id"], found["score"], tuple(found["box"]))
            for found in message["detections"]
        ]
        try:
            save_picture(draw_detections(np.asarray(Image.open(io.BytesIO(picture.jpeg))), detections), path)
        except SightdError as error:
            log.warning("%s; give --picture a place that can be written", error)
            return None
        return path
