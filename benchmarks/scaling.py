"""How sightd's time for a frame changes with threads and with pixels, and the CPU time that it uses while idle.

Every setting lives in a process of its own, and they take turns in changing order, on changing inputs.
"""

import argparse
import json
import math
import statistics
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks.harness.job import CannotRunError, Job
from benchmarks.harness.models import Model, add_folder_argument, find_model, positive, prepare
from benchmarks.harness.process import EngineProcess, interleaved
from benchmarks.harness.report import OtherLoad, Ratio, describe_machine, print_heading, print_row
from sightd import SightdError
from sightd.graph.shapes import size_step

PIXEL_FACTORS = (2, 4, 10)
IDLE_SECONDS = (1, 5)
"""Two waits, to tell a last spin after the frame from a cost that goes on."""


def enlarged(model: Model, factor: int) -> Job:
    """With at least this many times the pixels, since each side is rounded up to one that the model accepts."""
    sides = zip(model.job.size, size_step(model.graph), strict=True)
    width, height = (step * math.ceil(side * math.sqrt(factor) / step) for side, step in sides)
    return replace(model.job, shape=(model.graph.channels, height, width))


def round_times(jobs: Sequence[Job], rounds: int) -> list[list[float]]:
    """For each job, every round's milliseconds for a frame."""
    times: list[list[float]] = [[] for _ in jobs]
    with ExitStack() as stack:
        processes = [stack.enter_context(EngineProcess("sightd", job)) for job in jobs]
        for process in processes:
            process.call("load", 0)
        for number, index in interleaved(range(len(jobs)), rounds):
            times[index].append(1000 * processes[index].call("turn", number))
    return times


def thread_scaling(job: Job, rounds: int) -> list[tuple[Job, float, Ratio]]:
    """Each setting's median time, and its speed-up over one thread."""
    jobs = replace(job, threads=1), job
    times = round_times(jobs, rounds)
    return [
        (variant, statistics.median(ms), Ratio.by_round(times[0], ms)) for variant, ms in zip(jobs, times, strict=True)
    ]


def pixel_scaling(model: Model, rounds: int) -> list[tuple[Job, float, Ratio]]:
    """Each size's median time, and its time per pixel over that of the usual size."""
    jobs = [model.job, *(enlarged(model, factor) for factor in PIXEL_FACTORS)]
    times = round_times(jobs, rounds)
    per_pixel = [[taken / math.prod(job.size) for taken in ms] for job, ms in zip(jobs, times, strict=True)]
    return [
        (job, statistics.median(ms), Ratio.by_round(scaled, per_pixel[0]))
        for job, ms, scaled in zip(jobs, times, per_pixel, strict=True)
    ]


def idle_cpu_ms(job: Job) -> dict[int, float]:
    with EngineProcess("sightd", job) as process:
        process.call("load", 0)
        return {seconds: 1000 * process.call("idle_cpu_seconds", seconds) for seconds in IDLE_SECONDS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_argument(parser)
    parser.add_argument("--model", default="yolov3", help="a name, or a .param or .cfg file")
    parser.add_argument("--precision", default="fp32", choices=("fp32", "fp16"))
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--rounds", type=positive, default=20, help="turns for each thread count")
    parser.add_argument("--size-rounds", type=positive, default=4, help="turns for each size")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    path, other_load = find_model(arguments.model, arguments.folder), OtherLoad()
    with tempfile.TemporaryDirectory() as folder:
        try:
            model = prepare(path, Path(folder), arguments.threads, arguments.precision)
            threads = thread_scaling(model.job, arguments.rounds)
            sizes = pixel_scaling(model, arguments.size_rounds)
            idle = idle_cpu_ms(model.job)
        except (CannotRunError, SightdError) as error:
            raise SystemExit(f"sightd cannot run {arguments.model}: {error}") from None

    if arguments.json:
        report = {
            "machine": describe_machine(),
            "other_load": other_load.share(),
            "model": arguments.model,
            "seeded": model.seeded,
            "precision": arguments.precision,
            "threads": [
                {"threads": job.threads, "median_ms": ms, "speedup": asdict(ratio)} for job, ms, ratio in threads
            ],
            "sizes": [{"size": job.size, "median_ms": ms, "time_per_pixel": asdict(ratio)} for job, ms, ratio in sizes],
            "idle": [{"seconds": seconds, "cpu_ms": ms} for seconds, ms in idle.items()],
        }
        print(json.dumps(report))
        return
    print(f"{arguments.model}{', seeded' if model.seeded else ''}, {arguments.precision}; {describe_machine()}.\n")
    print_heading("threads", "ms", "speed-up (range)")
    for job, ms, speedup in threads:
        print_row([job.threads, f"{ms:.1f}", speedup])
    print()
    print_heading("input", "times the pixels", "ms", "ns a pixel", "time per pixel over the first size's (range)")
    for job, ms, ratio in sizes:
        pixels = math.prod(job.size)
        growth = pixels / math.prod(model.job.size)
        print_row(["{}x{}".format(*job.size), f"{growth:.1f}", f"{ms:.1f}", f"{1e6 * ms / pixels:.0f}", ratio])
    print("\nCPU time after a frame:", ", ".join(f"{ms:.2f} ms in {seconds} s" for seconds, ms in idle.items()) + ".")
    print(f"Other programs took {other_load.share():.0%} of the CPUs meanwhile.")


if __name__ == "__main__":
    main()
