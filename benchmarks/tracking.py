"""IDF1 of sightd's tracker beside ByteTrack and Norfair on the same detections, and the time of tracking with rules."""

import argparse
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.harness import crowd
from benchmarks.harness.models import positive
from benchmarks.harness.mot import Identified, Shot, idf1, read_shots
from benchmarks.harness.report import describe_machine, print_heading, print_row
from benchmarks.harness.trackers import TRACKERS, rate_of

STEPS = {"TUD-Stadtmitte": (5, 12), "PETS09-S2L1": (1, 3)}
"""Of each video, one frame in so many is analysed."""


def score(tracker: Callable[[Sequence[Shot]], Iterable[Identified]], samplings: list[list[Shot]]) -> str:
    try:
        scores = [idf1([shot.truth for shot in shots], list(tracker(shots))) for shots in samplings]
    except ModuleNotFoundError as missing:
        return f"needs {missing.name}"
    spread = f" (mean {statistics.mean(scores):.3f}, least {min(scores):.3f})" if len(scores) > 1 else ""
    return f"{scores[0]:.3f}{spread}"


def print_identities(folder: Path, model: str, *, every_start: bool) -> None:
    print_heading("video, analysed rate", *TRACKERS)
    for name, steps in STEPS.items():
        shots = read_shots(folder / f"{name}.mp4", model, (1,) if every_start else steps)
        for step in steps:
            starts = range(step if every_start else 1)
            samplings = [[shot for number, shot in shots.items() if number % step == start] for start in starts]
            scores = (score(tracker, samplings) for tracker in TRACKERS.values())
            print_row([f"{name}, {rate_of(samplings[0]):.1f} fps", *scores])


def print_times(rounds: int) -> None:
    print_heading("stages", "objects", "median ms", "99th percentile")
    for stages, objects in (("track",), 30), (crowd.STAGES, 3), (crowd.STAGES, 30), (crowd.STAGES, 90):
        times = np.percentile(crowd.milliseconds(stages, objects, rounds), (50, 99))
        cells = (f"{milliseconds:.2f}" for milliseconds in times)
        print_row([", ".join(stages), f"{objects} and {crowd.WEAK_BOXES} weak boxes", *cells])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="?", help="holds NAME.mp4 and NAME.gt.txt; without it, only times")
    parser.add_argument("--model", default="nanodet-plus-m-416")
    parser.add_argument("--every-start", action="store_true", help="also start from each frame that a rate leaves out")
    parser.add_argument("--rounds", type=positive, default=5)
    arguments = parser.parse_args()
    if arguments.videos:
        for path in (arguments.videos / f"{name}{suffix}" for name in STEPS for suffix in (".mp4", ".gt.txt")):
            if not path.is_file():
                parser.error(f"{path} is missing")
        print_identities(arguments.videos, arguments.model, every_start=arguments.every_start)
        print()
    print(describe_machine())
    print_times(arguments.rounds)


if __name__ == "__main__":
    main()
