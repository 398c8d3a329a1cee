"""sightd's OpenCL backend beside PyTorch with cuDNN, at batch 1: time for a frame, agreement and device memory.

All engines live in one process and take turns. Each frame is timed by the wall clock until the device has finished:
once with input and output on the device, and once from a NumPy array to new NumPy arrays. PyTorch has the same
weights with batch norms folded, and the faster of its two layouts counts. Speed-ups are over PyTorch in fp32, which
has TF32 off. The driver's figure for memory is right only while no other program uses the card.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from benchmarks.harness.job import CannotRunError, Floats, Job, Outputs
from benchmarks.harness.models import TOLERANCE, Model, difference, find_model, positive, prepare, reference_outputs
from benchmarks.harness.opencl_start import Costs, start
from benchmarks.harness.process import interleaved
from benchmarks.harness.report import Ratio, describe_machine, print_heading, print_row
from sightd import SightdError
from sightd.backends.protocols import CompileOptions
from sightd.backends.registry import prepared

BASELINE = "PyTorch fp32"
CHECKED_SEEDS = (1001, 1002)
# A turn's first frames pay for the card's switch from another engine's context.
WARM_UP_FRAMES = 3


class DeviceProgram(Protocol):
    def run(self, image: Floats) -> Outputs: ...
    def upload(self, image: Floats) -> None: ...
    def run_on_device(self) -> None: ...


@dataclass
class Entrant:
    engine: str
    program: DeviceProgram
    layout: str | None = None
    costs: Costs | None = None
    on_device_ms: list[float] = field(default_factory=list)
    with_transfers_ms: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Timing:
    median_ms: float
    speedup: Ratio
    round_ms: list[float]

    @classmethod
    def of(cls, round_ms: list[float], baseline_ms: list[float]) -> "Timing":
        return cls(statistics.median(round_ms), Ratio.by_round(baseline_ms, round_ms), round_ms)


@dataclass(frozen=True)
class Figures:
    on_device: Timing
    with_transfers: Timing
    difference: float
    layout: str | None
    costs: Costs | None
    """sightd's only."""


@dataclass(frozen=True)
class Comparison:
    model: str
    size: tuple[int, int]
    seeded: bool
    devices: str
    engines: dict[str, Figures]
    slower_layouts_ms: dict[str, float]
    left_out: dict[str, str]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["yolov3"], metavar="MODEL", help="names, or .param or .cfg files")
    parser.add_argument("--folder", type=Path, help="holds <name>/<name>.param; searched before SIGHTD_MODEL_PATH")
    parser.add_argument("--gpu", help="sightd's OpenCL device; PyTorch takes the first in CUDA_VISIBLE_DEVICES")
    parser.add_argument("--tuning", type=float, default=300, metavar="SECONDS", help="at most, for each tuned row")
    parser.add_argument(
        "--memory", type=positive, nargs="+", action="extend", default=[], metavar="MB", help="a row under each limit"
    )
    parser.add_argument("--rounds", type=positive, default=10, help="turns for each engine")
    parser.add_argument("--frames", type=positive, default=20, help="timed in each turn, with and without transfers")
    parser.add_argument("--json", action="store_true", help="print one JSON object, with every round's time")
    return parser.parse_args()


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def torch_entrants(model: Model) -> tuple[list[Entrant], str]:
    """With where they run."""
    # Not at the top, since the processes that measure sightd's memory import this module too.
    from benchmarks.harness.torch_peer import LAYOUTS, TorchProgram, describe_torch, precisions

    graph, entrants = prepared(model.graph), []
    for precision in precisions():
        for layout in LAYOUTS:
            progress(f"preparing PyTorch {precision}, {layout}")
            entrants.append(Entrant(f"PyTorch {precision}", TorchProgram(graph, precision, layout), layout))
    return entrants, describe_torch()


def sightd_entrants(job: Job, arguments: argparse.Namespace) -> tuple[list[Entrant], dict[str, str]]:
    """With why any memory limit could not be met."""
    untuned = CompileOptions(job.threads, "fp32", gpu=arguments.gpu)
    tuned = replace(untuned, gpu_tuning=arguments.tuning)
    rows = {"sightd untuned": untuned, "sightd tuned": tuned}
    rows |= {f"sightd tuned, {limit} MB": replace(tuned, gpu_memory=limit) for limit in arguments.memory}
    entrants, left_out = [], {}
    for engine, options in rows.items():
        progress(f"preparing {engine}")
        try:
            program, costs = start(job, options, job.folder / "empty-cache" if options is untuned else None)
            entrants.append(Entrant(engine, program, costs=costs))
        except SightdError as error:
            if options.gpu_memory is None:
                raise
            left_out[engine] = str(error)
    return entrants, left_out


def median_ms(frame: Callable[[], object], frames: int) -> float:
    seconds = []
    for _ in range(WARM_UP_FRAMES + frames):
        started = time.perf_counter()
        frame()
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds[WARM_UP_FRAMES:])


def take_turns(entrants: Sequence[Entrant], job: Job, rounds: int, frames: int) -> None:
    """After one round that only warms up."""
    by_name = {f"{entrant.engine} {entrant.layout}": entrant for entrant in entrants}
    for number, name in interleaved(list(by_name), 1 + rounds):
        entrant, image = by_name[name], job.image(number)
        entrant.program.upload(image)
        on_device = median_ms(entrant.program.run_on_device, frames)
        with_transfers = median_ms(partial(entrant.program.run, image), frames)
        if number:
            entrant.on_device_ms.append(on_device)
            entrant.with_transfers_ms.append(with_transfers)


def fastest_layouts(entrants: Sequence[Entrant]) -> dict[str, Entrant]:
    return {
        engine: min(
            (entrant for entrant in entrants if entrant.engine == engine),
            key=lambda entrant: statistics.median(entrant.on_device_ms),
        )
        for engine in dict.fromkeys(entrant.engine for entrant in entrants)
    }


def judge(entrants: Mapping[str, Entrant], job: Job) -> dict[str, Figures]:
    baseline, expected = entrants[BASELINE], reference_outputs(job, CHECKED_SEEDS)
    return {
        engine: Figures(
            on_device=Timing.of(entrant.on_device_ms, baseline.on_device_ms),
            with_transfers=Timing.of(entrant.with_transfers_ms, baseline.with_transfers_ms),
            difference=difference([entrant.program.run(job.image(seed)) for seed in CHECKED_SEEDS], expected),
            layout=entrant.layout,
            costs=entrant.costs,
        )
        for engine, entrant in entrants.items()
    }


def compare(name: str, model: Model, arguments: argparse.Namespace) -> Comparison:
    # The peers come first, so that a model they refuse costs no tuning.
    peers, peers_device = torch_entrants(model)
    ours, left_out = sightd_entrants(model.job, arguments)
    progress("timing")
    take_turns([*ours, *peers], model.job, arguments.rounds, arguments.frames)
    fastest = fastest_layouts([*ours, *peers])
    slower = {
        f"{peer.engine}, {peer.layout}": statistics.median(peer.on_device_ms)
        for peer in peers
        if peer is not fastest[peer.engine]
    }
    devices = f"sightd on {ours[0].program.device_name}; {peers_device}"
    return Comparison(name, model.job.size, model.seeded, devices, judge(fastest, model.job), slower, left_out)


def disagreements(comparisons: Sequence[Comparison]) -> list[str]:
    """A baseline that is not true fp32 spoils the comparison too."""
    return [
        f"{comparison.model}: {engine} differs from the reference by {figures.difference:.1e}"
        for comparison in comparisons
        for engine, figures in comparison.engines.items()
        if (figures.costs or engine == BASELINE) and figures.difference > TOLERANCE
    ]


def cost_cells(costs: Costs | None) -> list[str]:
    if costs is None:
        return [""] * 4
    driver = "unknown" if costs.driver_mb is None else f"{costs.driver_mb:.0f}"
    return [f"{costs.counted_mb:.0f}", driver, f"{costs.compile_s:.1f}", f"{costs.cached_compile_s:.1f}"]


def print_comparison(comparison: Comparison) -> None:
    width, height = comparison.size
    print(f"{comparison.model} at {width}x{height}{', seeded weights' if comparison.seeded else ''}:\n")
    print_heading(
        *("engine", "on the device, ms", "speed-up (range)", "with transfers, ms", "speed-up (range)", "difference"),
        *("MB, counted", "MB, by the driver", "compiling, s", "from the cache, s"),
    )
    for engine, result in comparison.engines.items():
        times = [
            cell for way in (result.on_device, result.with_transfers) for cell in (f"{way.median_ms:.2f}", way.speedup)
        ]
        title = f"{engine}, {result.layout}" if result.layout else engine
        print_row([title, *times, f"{result.difference:.0e}", *cost_cells(result.costs)])
    print(f"\n{comparison.devices}.")
    slower = "; ".join(f"{engine}: {ms:.2f} ms" for engine, ms in comparison.slower_layouts_ms.items())
    print(f"The slower layouts, on the device: {slower}.")
    for engine, reason in comparison.left_out.items():
        print(f"Left out: {engine}, because {reason}.")
    print(flush=True)


def main() -> None:
    arguments = parse_arguments()
    if not find_spec("torch"):
        sys.exit("this needs PyTorch; install torch")
    paths = {name: find_model(name, arguments.folder) for name in arguments.models}
    comparisons = []
    # One folder for the whole run, since a driver may keep its own cache wherever XDG_CACHE_HOME pointed first.
    with tempfile.TemporaryDirectory() as work:
        for name, path in paths.items():
            try:
                model = prepare(path, Path(tempfile.mkdtemp(dir=work)), 1, "fp32")
                comparisons.append(compare(name, model, arguments))
            except (CannotRunError, SightdError) as error:
                sys.exit(f"cannot compare on {name}: {error}")
            if not arguments.json:
                print_comparison(comparisons[-1])

    summary = {"machine": describe_machine(), "rounds": arguments.rounds, "frames": arguments.frames}
    if arguments.json:
        print(json.dumps(summary | {"models": [asdict(comparison) for comparison in comparisons]}))
    else:
        print("{machine}; medians of {rounds} rounds of {frames} frames.".format_map(summary))
        print(f"Speed-ups are over {BASELINE}, with TF32 off.")
    if problems := disagreements(comparisons):
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
