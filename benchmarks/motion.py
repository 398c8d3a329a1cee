"""The motion gate: its time a frame, what it skips of a noisy still scene, and whether it changes the visits."""

import argparse
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from benchmarks.harness.footage import DefaultPipeline, cached_detect, detect_among, load_detector, read_frames
from benchmarks.harness.report import describe_machine, print_heading, print_row
from sightd.config.pipeline_reader import DEFAULT_STAGES
from sightd.core.records import PIXEL_FORMATS, Bytes, Frame
from sightd.core.rules import CameraRules
from sightd.imaging.frames import frame_from_av, frame_from_rgb
from sightd.imaging.scaler import Scaler
from sightd.models.frame_detector import FrameDetector

SIZES = ((1280, 720), (1920, 1080), (2560, 1440), (3840, 2160))
MODELS = ("starter", "yolo-fastest-1.1-xl", "nanodet-plus-m-416")
Visit = tuple[float, float]
"""A start and an end."""


def gate_milliseconds(frames: list[Frame]) -> float:
    """Returns the median for a pipeline of the gate alone. The frames take turns, so that they come from memory."""
    pipeline, seconds = DefaultPipeline(["motion"], CameraRules()), []
    for number in range(100):
        started = time.thread_time()
        pipeline.analyse((number, number / 10, frames[number % len(frames)]), detect_among([]))
        seconds.append(time.thread_time() - started)
    return 1000 * statistics.median(seconds)


def print_times(picture: Frame) -> None:
    print(f"Milliseconds a frame, still / with 20 moving objects, on {describe_machine()}\n")
    print_heading("pixels", *("{}x{}".format(*size) for size in SIZES))
    for pixels in PIXEL_FORMATS:
        cells = []
        for width, height in SIZES:
            still = np.array(Scaler().scale(picture, (width, height)))
            busy = [still.copy() for _ in range(6)]
            for step, rgb in enumerate(busy):
                for place in range(20):
                    top, left = place // 5 * height // 4, place % 5 * width // 5 + step * width // 40
                    rgb[top : top + height // 10, left : left + width // 50] ^= 128
            times = [
                gate_milliseconds([converted(rgb, pixels) for rgb in pictures]) for pictures in ([still] * 6, busy)
            ]
            cells.append("{:.2f} / {:.2f}".format(*times))
        print_row([pixels, *cells])


def converted(rgb: Bytes, pixels: str) -> Frame:
    return frame_from_av(av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(format=pixels))


def noisy(rgb: Bytes, deviation: float, count: int) -> Iterator[Frame]:
    random = np.random.default_rng(0)
    noise = (deviation * random.standard_normal(2 * rgb.size, np.float32)).round().astype(np.int16)
    for start in random.integers(rgb.size, size=count):
        yield frame_from_rgb(np.clip(rgb + noise[start : start + rgb.size].reshape(rgb.shape), 0, 255).astype(np.uint8))


def through_h264(frames: Iterator[Frame], rate: int, quality: int) -> Iterator[Frame]:
    """Encodes and decodes with a key frame every two seconds, at which all the noise changes at once."""
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    for number, frame in enumerate(frames):
        width, height = frame.format.upright_size
        if not number:
            encoder.width, encoder.height, encoder.pix_fmt, encoder.framerate = width, height, "yuv420p", rate
            encoder.options = {"crf": str(quality), "g": str(2 * rate), "preset": "veryfast", "tune": "zerolatency"}
        picture = av.VideoFrame.from_ndarray(frame.planes[0].reshape(height, width, 3), "rgb24")
        picture.pts = number
        yield from (frame_from_av(decoded) for packet in encoder.encode(picture) for decoded in decoder.decode(packet))


def skipped_share(frames: Iterator[Frame], rate: float) -> float:
    pipeline = DefaultPipeline(["motion"], CameraRules())
    numbered_frames = ((number, number / rate, frame) for number, frame in enumerate(frames))
    return statistics.mean(pipeline.analyse(numbered, detect_among([])).scene.skipped for numbered in numbered_frames)


def print_skips(picture: Frame) -> None:
    rates, rgb = (2, 7, 30), np.array(Scaler().scale(picture, (1280, 720)))
    print("\nFrames skipped in a still 1280x720 scene, of 200 frames and at least 30 seconds\n")
    print_heading("noise in levels", "coding", *(f"{rate} fps" for rate in rates))
    for deviation in (2, 8, 20):
        for quality in (None, 23, 32):
            streams = ((noisy(rgb, deviation, max(200, 30 * rate)), rate) for rate in rates)
            shares = (
                skipped_share(through_h264(frames, rate, quality) if quality else frames, rate)
                for frames, rate in streams
            )
            print_row(
                [deviation, f"H.264, crf {quality}" if quality else "none", *(f"{share:.1%}" for share in shares)]
            )


def visits_with_and_without(detector: FrameDetector, video: Path, every: int) -> tuple[list[Visit], list[Visit], float]:
    """Also returns the share of the frames that the gate skipped."""
    rules = CameraRules(labels=("person",))
    gated, ungated = (DefaultPipeline(stages, rules) for stages in (DEFAULT_STAGES, DEFAULT_STAGES[3:]))
    skipped = []
    for numbered in read_frames(video, every):
        detect = cached_detect(detector)
        skipped.append(gated.analyse(numbered, detect, detector.size).scene.skipped)
        ungated.analyse(numbered, detect, detector.size)
    return _visits(gated), _visits(ungated), statistics.mean(skipped)


def _visits(pipeline: DefaultPipeline) -> list[Visit]:
    events = pipeline.messages + pipeline.events.end_all("ended", 0)
    ends = (event for event in events if (event["kind"], event["phase"]) == ("visit", "end"))
    return sorted((event["since"], event["since"] + event["duration"]) for event in ends)


def print_visits(video: Path, models: list[str]) -> None:
    print(f"\nVisits of people in {video.name}\n")
    print_heading("model", "frames", "no gate", "gate", "largest shift of a start or end, s", "skipped")
    for model in models:
        for every in (1, 2, 5):
            gated, ungated, skipped = visits_with_and_without(load_detector(model), video, every)
            shifts = [
                abs(ours[end] - theirs[end]) for ours, theirs in zip(gated, ungated, strict=False) for end in (0, 1)
            ]
            print_row(
                [model, f"1 in {every}", len(ungated), len(gated), f"{max(shifts, default=0):.1f}", f"{skipped:.0%}"]
            )


def main() -> None:
    parts = ("times", "skips", "visits")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="from a fixed camera; its first frame is the still scene")
    parser.add_argument("--models", nargs="+", default=list(MODELS))
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    if not arguments.video.is_file():
        parser.error(f"{arguments.video} is not a file")
    picture = next(read_frames(arguments.video))[2]
    if "times" in arguments.parts:
        print_times(picture)
    if "skips" in arguments.parts:
        print_skips(picture)
    if "visits" in arguments.parts:
        print_visits(arguments.video, arguments.models)


if __name__ == "__main__":
    main()
