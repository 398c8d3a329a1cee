"""Loads the configured model. The supervisor does not import this, and so stays free of FFmpeg."""

from dataclasses import replace

from sightd.backends.opencl.discovery import NO_GPU
from sightd.backends.options import compile_options
from sightd.config.schema import EngineSettings
from sightd.daemon.inference.closer_look import CropCard
from sightd.models.cards.card import ModelCard
from sightd.models.frame_detector import FrameDetector


def load_detector(card: ModelCard, engine: EngineSettings) -> FrameDetector:
    if isinstance(card, CropCard):
        engine = EngineSettings(threads=engine.threads, gpu=NO_GPU)
    options = compile_options(
        engine.threads, engine.precision, gpu=engine.gpu, gpu_memory=engine.gpu_memory, gpu_tuning=engine.gpu_tuning
    )
    return FrameDetector(card, engine.size, engine.backend, replace(options, takes_turns=True))
