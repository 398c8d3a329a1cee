"""Line crossings in videos with MOTChallenge truth, beside the truth's own. With no video, the rule stages' time."""

import argparse
import itertools
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import av
import numpy as np

from benchmarks.harness.footage import DefaultPipeline, cached_detect, default_stage
from benchmarks.harness.mot import Truth, read_truth
from benchmarks.harness.report import describe_machine, print_heading, print_row
from sightd.backends.options import compile_options
from sightd.config.pipeline_reader import DEFAULT_STAGES
from sightd.core.messages import Message
from sightd.core.records import Box, Size, Track
from sightd.core.rules import CameraRules, LabelRule, Line, Zone
from sightd.imaging.frames import frame_from_av, frame_from_rgb
from sightd.models.cards.resolve import resolve_card
from sightd.models.frame_detector import FrameDetector
from sightd.plugins.pipeline.events import EventTable
from sightd.plugins.pipeline.recorder import EventRecorder, FrameChanges
from sightd.plugins.pipeline.scene import Scene, Sighting

RULE_STAGES = ("filter", "moved", "visits", "zones", "lines")
LINES = {f"x = {x}": Line(((x, 0), (x, 1))) for x in (0.5, 0.2, 0.35, 0.65, 0.8)}
LINES |= {f"y = {y}": Line(((0, y), (1, y))) for y in (0.4, 0.5, 0.65)}

Counts = Counter[tuple[str, str]]
"""By line and direction."""


def size_and_rate(video: Path) -> tuple[Size, float]:
    with av.open(video) as container:
        stream = container.streams.video[0]
        return (stream.width, stream.height), float(stream.average_rate)


def sign_changes(truth: Truth, size: Size) -> Counts:
    """Counts each time that a bottom centre changes sides, however briefly. It shares no code with the stage."""
    counts = Counts()
    for name, line in LINES.items():
        axis, sides = 0 if name.startswith("x") else 1, {}
        for _, boxes in sorted(truth.items()):
            for person, (left, _, right, bottom) in boxes.items():
                side = ((left + right) / 2, bottom)[axis] > line.points[0][axis] * size[axis]
                counts[name, line.ways[side]] += sides.get(person, side) != side
                sides[person] = side
    return counts


def scenes_of(truth: Truth, size: Size, rate: float) -> Iterator[Scene]:
    """Yields the scenes that a faultless tracker would make."""
    frame = frame_from_rgb(np.zeros((size[1], size[0], 3), np.uint8))
    for number in range(max(truth) + 1):
        scene = Scene(frame, now := number / rate, EventRecorder(), itertools.count().__next__)
        scene.tracks = [
            Track(person, "person", 0, 1, box, 0, now, True) for person, box in truth.get(number, {}).items()
        ]
        scene.sightings = [Sighting("person", 0, 1, track.box, track=track) for track in scene.tracks]
        yield scene


def events_of(scene: Scene, table: EventTable) -> list[Message]:
    return table.apply(FrameChanges(0, scene.time, scene.time, scene.events.changes, scene.tracks))


def crossings_in(events: Iterable[Message]) -> Counts:
    return Counter((event["line"], event["direction"]) for event in events if event["kind"] == "line")


def truth_through_stage(truth: Truth, size: Size, rate: float) -> Counts:
    stage, table, counts = default_stage("lines", CameraRules(lines=LINES)), EventTable("truth", ""), Counts()
    for scene in scenes_of(truth, size, rate):
        stage.process(scene)
        counts += crossings_in(events_of(scene, table))
    return counts


def measure(video: Path, model: str, strides: Sequence[int], threads: int | None = None) -> dict[int, Counts]:
    """Returns the default pipeline's counts when it analyses one frame in each stride."""
    detector = FrameDetector(resolve_card(model), None, "auto", compile_options(threads))
    rules, rate = CameraRules(labels=("person",), lines=LINES), size_and_rate(video)[1]
    pipelines = {stride: DefaultPipeline(DEFAULT_STAGES, rules) for stride in strides}
    with av.open(video) as container:
        for number, decoded in enumerate(container.decode(video=0)):
            numbered, detect = (number, number / rate, frame_from_av(decoded)), cached_detect(detector)
            for stride, pipeline in pipelines.items():
                if number % stride == 0:
                    pipeline.analyse(numbered, detect, detector.size)
    return {stride: crossings_in(pipeline.messages) for stride, pipeline in pipelines.items()}


def rule_milliseconds(rules: CameraRules, objects: int = 30, frames: int = 300, rounds: int = 5) -> list[float]:
    """Returns each frame's fastest round. The objects walk in circles over the whole picture."""

    def box(person: int, number: int) -> Box:
        angle = person + number / 20
        x, y = 250 + person * 137 % 780 + 200 * math.cos(angle), 300 + person * 71 % 260 + 150 * math.sin(angle)
        return x - 25, y - 130, x + 25, y

    truth = {number: {person: box(person, number) for person in range(objects)} for number in range(frames)}
    fastest = [math.inf] * frames
    for _ in range(rounds):
        stages, table = [default_stage(name, rules) for name in RULE_STAGES], EventTable("truth", "")
        for number, scene in enumerate(scenes_of(truth, (1280, 720), 5)):
            started = time.thread_time()
            for stage in stages:
                stage.process(scene)
            events_of(scene, table)
            fastest[number] = min(fastest[number], 1000 * (time.thread_time() - started))
    return fastest


def print_times() -> None:
    zones = {
        "porch": Zone(((0.1, 0.5), (0.5, 0.5), (0.5, 1), (0.1, 1)), loiter=30),
        "lawn": Zone(((0.4, 0.3), (0.7, 0.2), (0.9, 0.4), (0.8, 0.7), (0.6, 0.5), (0.45, 0.6))),
        "door": Zone(((0.2, 0.3), (0.3, 0.3), (0.3, 0.45), (0.2, 0.45))),
    }
    places = {"zones": zones, "lines": {name: LINES[name] for name in ("x = 0.5", "y = 0.5")}}
    limits = LabelRule(min_height=0.1, ignore=(((0, 0), (0.2, 0), (0, 0.2)),), must_move=True)
    print(describe_machine())
    print_heading("30 objects", "median ms", "99th percentile")
    for name, rules in {
        "no rules": CameraRules(),
        "three zones, two lines": CameraRules(**places),
        "and size, ignore and must_move": CameraRules(**places, other_labels=limits),
    }.items():
        print_row(
            [name, *(f"{milliseconds:.3f}" for milliseconds in np.percentile(rule_milliseconds(rules), [50, 99]))]
        )


def print_crossings(video: Path, model: str, rates: Sequence[float], threads: int | None) -> None:
    truth, (size, rate) = read_truth(video), size_and_rate(video)
    strides = sorted({max(1, round(rate / wanted)) for wanted in rates})
    columns = {
        "truth, sign changes": sign_changes(truth, size),
        "truth, by the stage": truth_through_stage(truth, size, rate),
    }
    columns |= {
        f"{rate / stride:.1f} fps": counts for stride, counts in measure(video, model, strides, threads).items()
    }
    print(f"\n{video.stem}, {model}: left / right, or up / down")
    print_heading("line", *columns)
    for name, line in LINES.items():
        print_row([name, *(" / ".join(str(counts[name, way]) for way in line.ways) for counts in columns.values())])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="*", help="each with NAME.gt.txt beside it")
    parser.add_argument("--models", nargs="+", default=["nanodet-plus-m-416"])
    parser.add_argument("--rates", type=float, nargs="+", default=[7, 3.5, 2.3], help="frames a second")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    if not all(0 < rate < math.inf for rate in arguments.rates):
        parser.error("--rates must be over 0")
    for video in arguments.videos:
        if missing := [str(path) for path in (video, video.with_suffix(".gt.txt")) if not path.is_file()]:
            parser.error(f"there is no {missing[0]}")
    for video, model in itertools.product(arguments.videos, arguments.models):
        print_crossings(video, model, arguments.rates, arguments.threads)
    if not arguments.videos:
        print_times()


if __name__ == "__main__":
    main()
