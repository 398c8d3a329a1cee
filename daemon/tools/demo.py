"""The real daemon and a real subscriber, for a few seconds, with a summary of what came over the socket."""

import asyncio
import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from sightd.config.schema import Config, EngineSettings, Plugin
from sightd.core.errors import SightdError, SourceError
from sightd.core.messages import Message
from sightd.core.records import Detection, Frame
from sightd.daemon.configuration import ResolvedConfig, camera_for
from sightd.daemon.signals import stop_on_signals
from sightd.daemon.supervisor import Supervisor
from sightd.models.cards.resolve import resolve_card
from sightd.plugins.outputs.socket.output import SocketOptions
from sightd.plugins.outputs.socket.subscriber import subscribe
from sightd.plugins.sources.demo import ADDRESS as BUILT_IN

log = logging.getLogger(__name__)

_USUAL_PICTURE = "sightd-demo.jpg"
# A socket's path is short, so a deep temporary folder will not do.
_MAX_TEMPORARY_FOLDER = 70


@dataclass
class Sightings:
    frames: int = 0
    best: float = 0.0


@dataclass
class Summary:
    model: str = ""
    backend: str = ""
    labels: dict[str, Sightings] = field(default_factory=dict)
    ages_ms: list[int] = field(default_factory=list)
    """One for each analysed frame."""
    fps: float | None = None
    failure: str | None = None
    picture: Path | None = None


def run_demo(source: str | None, engine: EngineSettings, seconds: float, picture: Path | None) -> Summary:
    """Ends with the source, `seconds` after its first frame, when it fails, or on a signal."""
    camera, card, best = camera_for(BUILT_IN if source is None else source), resolve_card(engine.model), _BestFrame()
    picture = _away_from_input(picture, Path(camera.address))
    parent = None if len(os.fsencode(tempfile.gettempdir())) <= _MAX_TEMPORARY_FOLDER else "/tmp"
    with tempfile.TemporaryDirectory(prefix="sightd-", dir=parent) as folder:
        socket = Path(folder, "sightd.sock")
        config = Config(engine, {}, (camera,), (Plugin("socket", SocketOptions(socket)),))
        summary = asyncio.run(_watch(Supervisor(ResolvedConfig(config, card), best.offer), socket, seconds))
    if summary.ages_ms:
        summary.picture = best.save(picture)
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
            for label, score in {it["label"]: it["score"] for it in reversed(message["detections"])}.items():
                if label not in summary.labels:
                    log.info("seeing: %s", label)
                seen = summary.labels.setdefault(label, Sightings())
                seen.frames, seen.best = seen.frames + 1, max(seen.best, score)
    return summary


class _BestFrame:
    """The frame with the surest detection. The socket carries no pictures, so it comes from the supervisor."""

    def __init__(self) -> None:
        self._score = -1.0
        self._kept: tuple[Frame, Message] | None = None

    def offer(self, message: Message, frame: Frame) -> None:
        score = message["detections"][0]["score"] if message["detections"] else 0.0
        # While nothing is seen, the latest is best: a camera's first frames are often dark.
        if score >= self._score:
            self._score, self._kept = score, (Frame(frame.format, tuple(it.copy() for it in frame.planes)), message)

    def save(self, path: Path) -> Path | None:
        # Only now, so that FFmpeg's import does not delay the first detection.
        from sightd.imaging.drawing import draw_detections, save_picture
        from sightd.imaging.scaler import Scaler

        assert self._kept is not None
        frame, message = self._kept
        found = [Detection(it["label"], it["class_id"], it["score"], tuple(it["box"])) for it in message["detections"]]
        try:
            save_picture(draw_detections(Scaler().scale(frame, frame.format.upright_size), found), path)
        except SightdError as error:
            log.warning("%s; give --picture a place that can be written", error)
            return None
        return path
