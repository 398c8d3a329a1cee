"""The process that holds the models, and runs them on pictures in shared memory."""

from dataclasses import replace

from sightd.config.schema import EngineSettings
from sightd.core.files import noting_model_files
from sightd.daemon.inference.loading import load_detector
from sightd.daemon.inference.messages import Fetched, FileStamp, Infer, InferenceJob, Loaded, Ping
from sightd.daemon.ipc.channel import Channel, serve
from sightd.daemon.ipc.shared_memory import SharedMemory
from sightd.models.cards.card import ModelCard
from sightd.models.cards.resolve import obtain_files
from sightd.models.frame_detector import FrameDetector
from sightd.plugins.pipeline.explain import decode_with_left_out


def infer(channel: Channel) -> None:
    job: InferenceJob = channel.receive()
    detectors = [_load(channel, card, job.engine) for card in job.cards]
    memory = SharedMemory(job.memory)
    while True:
        with channel.reporting_errors():
            request: Infer | Ping = channel.receive()
            if isinstance(request, Ping):
                channel.send(request)
                continue
            detector = detectors[request.model]
            backend = detector.backend
            decode = detector.run(memory.read(request.slot, request.format), request.region)
            result = decode_with_left_out(decode, request.threshold, request.labels, request.explain_at)
            if detector.backend != backend:
                channel.send(Loaded(detector.backend, detector.input))
            channel.send(result)


def _load(channel: Channel, card: ModelCard, engine: EngineSettings) -> FrameDetector:
    files = obtain_files(card)
    channel.send(Fetched(files))
    stamps = {path: FileStamp.of(path) for path in files}
    with noting_model_files(lambda path: stamps.setdefault(path, FileStamp.of(path))):
        detector = load_detector(replace(card, files=files), engine)
    channel.send(Loaded(detector.backend, detector.input, tuple(stamps.values())))
    return detector


if __name__ == "__main__":
    serve(infer)
