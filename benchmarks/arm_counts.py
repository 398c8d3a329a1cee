"""The aarch64 instructions in one frame, for sightd and ncnn, counted under qemu, and a model of their cycles.

Both run on one thread, from a NumPy array to NumPy arrays, at the precision that each picks for the CPU. The cycles
are llvm-mca's for the blocks that ran. Neither figure is a timing, or knows anything of caches or memory.
"""

import argparse
import json
import os
import pickle
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.harness import blocks
from benchmarks.harness.job import Job, Outputs
from benchmarks.harness.marked_frame import COUNTED_SEED
from benchmarks.harness.models import (
    BROKEN_DIFFERENCE,
    add_folder_argument,
    difference,
    find_model,
    prepare,
    reference_outputs,
)
from benchmarks.harness.report import print_heading, print_row
from tests.rigs.support.arm64 import CPUS, ArmPython, arm_python, cross_build, programs_needed
from tests.support.building import require_programs, run

MODELS = ("yolo-fastest-1.1-xl", "nanodet-plus-m-416", "yolov5-lite-s", "yolov3-tiny", "yolov3")
ENGINES = ("sightd", "ncnn")
PLUGIN_SOURCE = Path(__file__).with_name("harness") / "count_instructions.c"
LISTED_FUNCTIONS = 12


@dataclass(frozen=True)
class Count:
    instructions: int
    cycles: int
    difference: float | None
    functions: dict[str, tuple[int, int]]
    """The instructions and cycles of the busiest functions."""


def counting(python: ArmPython, folder: Path) -> ArmPython:
    plugin = folder / "count_instructions.so"
    run("gcc", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", PLUGIN_SOURCE, "-o", plugin)
    return replace(python, environment=python.environment | {"QEMU_PLUGIN": str(plugin), "OMP_NUM_THREADS": "1"})


def skip_multiplies(python: ArmPython) -> None:
    site, libraries, *_ = python.path
    for name in ("ncnn", "ncnn.libs"):
        shutil.copytree(libraries / name, site / name)
    for library in (*site.glob("ncnn/*.so"), *site.glob("sightd/**/*.so")):
        blocks.skip_multiplies(library)


def summarise(executed: list[blocks.Block], cpu: str, error: float | None) -> Count:
    instructions, cycles = Counter[str](), Counter[str]()
    for block, modelled in blocks.modelled_cycles(executed, cpu).items():
        instructions[function := blocks.function_of(block)] += block.instructions
        cycles[function] += modelled
    busiest = {name: (count, cycles[name]) for name, count in instructions.most_common(LISTED_FUNCTIONS)}
    return Count(instructions.total(), cycles.total(), error, busiest)


def count_frame(python: ArmPython, cpu: str, engine: str, job: Job, expected: list[Outputs]) -> Count:
    with tempfile.TemporaryDirectory() as folder:
        job_file, outputs_file = Path(folder, "job"), Path(folder, "outputs.npz")
        job_file.write_bytes(pickle.dumps(job))
        maps, log = python(cpu, "-m", "benchmarks.harness.marked_frame", engine, job_file, outputs_file, timeout=None)
        with np.load(outputs_file) as arrays:
            outputs = dict(zip(job.outputs, arrays.values(), strict=True))
    return summarise(blocks.read_blocks(log, maps), cpu, difference([outputs], expected) if expected else None)


def count_model(python: ArmPython, path: Path, arguments: argparse.Namespace) -> dict[str, dict[str, Count]]:
    """By CPU and engine. Counts do not depend on the host's load, so the emulators run side by side."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        job = prepare(path, Path(folder), 1, "auto").job
        expected = [] if arguments.fast else reference_outputs(job, [COUNTED_SEED])
        counts = {
            cpu: {engine: pool.submit(count_frame, python, cpu, engine, job, expected) for engine in arguments.engines}
            for cpu in arguments.cpus
        }
        return {cpu: {engine: future.result() for engine, future in futures.items()} for cpu, futures in counts.items()}


def side_by_side(figures: list[int]) -> str:
    millions = "/".join(f"{figure / 1e6:,.1f}" for figure in figures)
    return f"{millions} = {figures[0] / figures[1]:.2f}" if len(figures) > 1 else millions


def print_counts(name: str, cpu: str, counts: dict[str, Count], *, by_function: bool) -> None:
    instructions = side_by_side([count.instructions for count in counts.values()])
    cycles = side_by_side([count.cycles for count in counts.values()])
    errors = "/".join(f"{count.difference:.0e}" for count in counts.values() if count.difference is not None)
    print_row([name, cpu, instructions, cycles, errors or "unchecked"])
    if by_function and "sightd" in counts:
        for function, figures in counts["sightd"].functions.items():
            print_row(["", function, *(side_by_side([figure]) for figure in figures), ""])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_argument(parser)
    parser.add_argument("--models", nargs="+", default=MODELS, metavar="NAME", help="names, or .param or .cfg files")
    parser.add_argument("--cpus", nargs="+", default=CPUS, choices=blocks.LLVM_MODELS)
    parser.add_argument("--engines", nargs="+", default=ENGINES, choices=ENGINES)
    parser.add_argument("--fast", action="store_true", help="count multiply-adds without doing them, and check nothing")
    parser.add_argument("--functions", action="store_true", help="also list sightd's busiest functions")
    parser.add_argument("--json", action="store_true", help="print a JSON line for each model and CPU")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    paths = {name: find_model(name, arguments.folder) for name in arguments.models}
    require_programs("gcc", blocks.OBJDUMP, blocks.NM, blocks.LLVM_MC, blocks.LLVM_MCA, *programs_needed())

    broken = []
    with tempfile.TemporaryDirectory() as work:
        python = counting(arm_python(cross_build(Path(work)), Path(work, "site")), Path(work))
        if arguments.fast:
            skip_multiplies(python)
        if not arguments.json:
            print(f"Millions in a frame on one emulated thread, {'/'.join(arguments.engines)}. Not timings.\n")
            print_heading("model", "emulated CPU", "instructions", "modelled cycles", "difference")
        for name, path in paths.items():
            for cpu, counts in count_model(python, path, arguments).items():
                if arguments.json:
                    by_engine = {engine: asdict(count) for engine, count in counts.items()}
                    print(json.dumps({"model": name, "cpu": cpu, **by_engine}), flush=True)
                else:
                    print_counts(name, cpu, counts, by_function=arguments.functions)
                broken += [
                    f"{engine} on {name} as {cpu}"
                    for engine, count in counts.items()
                    if (count.difference or 0) > BROKEN_DIFFERENCE
                ]
    if broken:
        sys.exit(f"wrong outputs, so these counts mean nothing: {', '.join(broken)}")


if __name__ == "__main__":
    main()
