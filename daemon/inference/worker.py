"""The process that holds the models, and analyses the slots that it is told to."""

from dataclasses import replace

from sightd.config.schema import EngineSettings
from sightd.core.errors import SightdError
from sightd.daemon.inference.loading import load_detector
from sightd.daemon.ipc.channel import Channel, serve
from sightd.daemon.ipc.descriptors import SlotReceiver
from sightd.daemon.ipc.messages import Analyse, Fetched, FileStamp, InferenceJob, Loaded, Ping
from sightd.models.cards.card import ModelCard
from sightd.models.cards.resolve import obtain_files
from sightd.models.frame_detector import FrameDetector


def infer(channel: Channel) -> None:
    job = channel.receive()
    assert isinstance(job, InferenceJob)
    detectors = [_load(channel, card, job.engine) for card in job.cards]
    slots = SlotReceiver(job.slot_pipe)
    while True:
        request = channel.receive()
        slots.catch_up()
        if isinstance(request, Ping):
            channel.send(request)
            continue
        assert isinstance(request, Analyse)
        detector = detectors[request.model]
        backend = detector.backend
        try:
            frame = slots.frame(request.slot, request.format)
            decode = detector.infer(frame, crop=request.crop, may_fit=request.may_fit)
            findings = decode(request.threshold, request.labels)
        except SightdError as error:
            channel.send_error(error)
            continue
        if detector.backend != backend:
            channel.send(Loaded(detector.backend))
        channel.send(findings)


def _load(channel: Channel, card: ModelCard, engine: EngineSettings) -> FrameDetector:
    files = obtain_files(card)
    channel.send(Fetched(tuple(map(FileStamp.of, files))))
    detector = load_detector(replace(card, files=files), engine)
    channel.send(Loaded(detector.backend))
    return detector


if __name__ == "__main__":
    serve(infer)
