"""The process that holds the model, and analyses the slots that it is told to."""

from dataclasses import replace

from sightd.core.errors import SightdError
from sightd.daemon.loading import load_detector
from sightd.daemon.protocol import Analyse, Fetched, InferenceJob, Loaded
from sightd.daemon.slots import SlotMaps
from sightd.daemon.worker_side import Channel, serve
from sightd.models.resolve import obtain_files


def infer(channel: Channel) -> None:
    job = channel.receive()
    assert isinstance(job, InferenceJob)
    card = replace(job.card, files=obtain_files(job.card))
    channel.send(Fetched())
    detector = load_detector(card, job.engine)
    slots = SlotMaps()
    channel.send(Loaded(detector.backend))
    while True:
        request = channel.receive()
        assert isinstance(request, Analyse)
        backend = detector.backend
        try:
            findings = detector.detect(slots.frame(request.slot, request.format), request.threshold, request.labels)
        except SightdError as error:
            channel.send_error(error)
            continue
        if detector.backend != backend:
            channel.send(Loaded(detector.backend))
        channel.send(findings)


if __name__ == "__main__":
    serve(infer)
