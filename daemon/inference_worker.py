"""The process that holds the model, and analyses the slots that it is told to."""

from sightd.core.errors import SightdError
from sightd.daemon.loading import load_detector
from sightd.daemon.protocol import Analyse, InferenceJob, Loaded
from sightd.daemon.slots import SlotMaps
from sightd.daemon.worker_side import Channel, serve


def infer(channel: Channel) -> None:
    job = channel.receive()
    assert isinstance(job, InferenceJob)
    detector = load_detector(job.card, job.engine)
    slots = SlotMaps()
    channel.send(Loaded(detector.backend))
    while True:
        request = channel.receive()
        assert isinstance(request, Analyse)
        try:
            channel.send(detector.detect(slots.frame(request.slot, request.format), request.threshold, request.labels))
        except SightdError as error:
            channel.send_error(error)


if __name__ == "__main__":
    serve(infer)
